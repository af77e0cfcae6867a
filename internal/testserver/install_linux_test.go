package testserver_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// These stand in for the system's commands, on the scratch root in DPKG_ROOT.
var stubs = map[string]string{
	// It does what Debian's packages do, and every package pulls in "dependency".
	"apt-get": `cd "$DPKG_ROOT"
		case "$*" in *update) exit 0 ;; esac
		usr/sbin/policy-rc.d || echo "policy $?" >>log
		for name in server dependency removed; do
			sed -i "/ $name\$/d" status
			echo "installed $name" >>status
			ln -sf "/lib/systemd/system/$name.service" etc/systemd/system/multi-user.target.wants/
			ln -sf "../init.d/$name" "etc/rc2.d/S01$name"
		done
		ln -s /lib/systemd/system/dependency.timer etc/systemd/system/timers.target.wants/
		mkdir -p etc/postgresql/15/main
		echo auto >etc/postgresql/15/main/start.conf
		exit "$APT_STATUS"`,
	"dpkg-query": `case $1 in
		--show) cat "$DPKG_ROOT/status" ;;
		--listfiles) printf '%s\n' /etc/init.d "/etc/init.d/$2" "/lib/systemd/system/$2.service" "/usr/lib/systemd/system/$2.timer" ;;
		esac`,
	"systemctl": `echo "systemctl $*" >>"$DPKG_ROOT/log"`,
}

// The user has one service, and has removed another without purging it.
const scratchRoot = `cd "$DPKG_ROOT"
	mkdir -p var/lib/dpkg usr/sbin etc/rc2.d etc/postgresql/14/own
	mkdir -p etc/systemd/system/multi-user.target.wants etc/systemd/system/timers.target.wants
	printf 'installed own\nconfig-files removed\n' >status
	echo auto >etc/postgresql/14/own/start.conf
	for name in own removed; do
		ln -s "/lib/systemd/system/$name.service" etc/systemd/system/multi-user.target.wants/
		ln -s "../init.d/$name" "etc/rc2.d/S01$name"
	done
	[ -z "$SYSTEMD" ] || mkdir -p run/systemd/system`

func TestInstallingEnablesNoServiceAndLeavesTheUsersAlone(t *testing.T) {
	for name, c := range map[string]struct{ systemd, aptStatus string }{
		"with systemd": {"yes", "0"}, "without systemd": {"", "0"}, "when apt fails halfway": {"", "100"},
	} {
		t.Run(name, func(t *testing.T) {
			root, bin := t.TempDir(), t.TempDir()
			for command, script := range stubs {
				if err := os.WriteFile(filepath.Join(bin, command), []byte("#!/bin/sh\n"+script+"\n"), 0o700); err != nil {
					t.Fatal(err)
				}
			}
			sh := func(args ...string) (string, error) {
				cmd := exec.CommandContext(t.Context(), "sh", args...)
				cmd.Env = []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "DPKG_ROOT=" + root, "SYSTEMD=" + c.systemd, "APT_STATUS=" + c.aptStatus}
				out, err := cmd.CombinedOutput()
				return string(out), err
			}
			if out, err := sh("-ec", scratchRoot); err != nil {
				t.Fatal(err, out)
			}
			if out, err := sh("install.sh", "server"); (err == nil) != (c.aptStatus == "0") {
				t.Fatalf("got %v, where apt-get's status is %s: %s", err, c.aptStatus, out)
			}

			out, _ := sh("-c", `cd "$DPKG_ROOT"; find etc usr -type l ! -name 'K*' -o -name policy-rc.d; grep -rlx auto etc/postgresql`)
			enabled := slices.Sorted(strings.FieldsSeq(out))
			if want := []string{
				"etc/postgresql/14/own/start.conf", "etc/rc2.d/S01own", "etc/systemd/system/multi-user.target.wants/own.service",
			}; !slices.Equal(enabled, want) {
				t.Errorf("left %q, want %q", enabled, want)
			}
			log, _ := sh("-c", `cat "$DPKG_ROOT/log"`)
			stopped := strings.Contains(log, "stop dependency.service")
			if !strings.Contains(log, "policy 101") || strings.Contains(log, "own") || stopped != (c.systemd != "") {
				t.Errorf("the commands were:\n%s", log)
			}
		})
	}
}
