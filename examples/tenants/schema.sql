DROP TABLE IF EXISTS tenants_example_invoices;

CREATE TABLE tenants_example_invoices (
    tenant text NOT NULL DEFAULT current_setting('app.tenant'),
    amount bigint NOT NULL
);

-- FORCE binds the table's owner too. A setting that is missing reads as NULL or as ''.
ALTER TABLE tenants_example_invoices ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY own_rows ON tenants_example_invoices
    USING (tenant = nullif(current_setting('app.tenant', true), ''));
