// This file asks for the state, shows it, and sends the operator's actions.

const refreshEvery = 1000, giveUpAfter = 8000, routesPerMillisecond = 3;
const byId = id => document.getElementById(id);
const levelNames = {ok: 'Healthy', warning: 'Needs a look', trouble: 'Failing'};
const levelSigns = {ok: '✓', warning: '⚠', trouble: '✕'};

const cards = new Map();
const unfolded = new Set(); // the keys of the stacks and routes that the reader has opened
let period = '900', routeFilter = '', readOnly = true, lastHeard, latestRequest = 0, timer, pressing = false;

function address(parameters) {
  const url = new URL(location.origin + location.pathname + location.search);
  for (const [name, value] of Object.entries(parameters)) url.searchParams.set(name, value);
  return url;
}

// fill replaces what a container shows, unless the reader is pressing a button, or has selected text
// in it: then it says that it is paused. It keeps the children that have not changed, and with them the focus.
function fill(container, ...children) {
  const selection = getSelection(), selected = !selection.isCollapsed && container.contains(selection.anchorNode);
  if (pressing || container.classList.toggle('paused', selected)) return;
  children = children.filter(Boolean);
  children.forEach((child, i) => {
    const old = container.children[i];
    if (!old) container.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (container.children.length > children.length) container.lastElementChild.remove();
}

function foldable(key, className, summary, ...body) {
  const e = element('details', className, element('summary', '', ...summary), ...body);
  e.open = unfolded.has(key);
  e.ontoggle = () => e.open ? unfolded.add(key) : unfolded.delete(key);
  return e;
}

// actions says how to offer each action, given the figures of the pool or route.
const actions = {
  'resize': {label: 'Resize', number: p => ({field: 'size', label: `New limit, from ${p.minLimit} to ${p.maxLimit}`, value: p.limit, min: p.minLimit, max: p.maxLimit}),
    text: () => 'The new limit stays in force until you resume control. Every instance of this program has a pool of its own, and the server must have room for them all.'},
  'resume': {label: 'Resume control', offered: p => p.pinned,
    text: () => 'The controller, if the pool has one, adjusts the limit again, starting from its present value.'},
  'drain': {label: 'Drain', number: () => ({field: 'keep', label: 'Idle connections to keep', value: 0, min: 0, max: 65536}),
    text: () => 'This closes idle connections. Those in use are not touched.'},
  'reset': {label: 'Reset', dangerous: true,
    text: p => 'This closes every connection: idle ones now, the others when they come back. Callers then wait for new ones.' +
      (p.failedDials ? ' DIALS ARE FAILING, so there may be no new ones.' : '')},
  'open-breaker': {label: 'Open breaker', dangerous: true, offered: p => !p.heldOpen,
    text: () => 'Every caller will fail at once, until someone closes the breaker. Work that is under way goes on.'},
  'close-breaker': {label: 'Close breaker', offered: p => p.breaker !== 'closed',
    text: () => 'All callers reach the server again at once.'},
  'stacks': {label: 'Record stacks', offered: () => false, number: () => ({field: 'seconds', label: 'For how many seconds (0 stops it)', value: 300, min: 0, max: 900}),
    text: () => 'Each acquire records where it was called, which slows it by a microsecond or two. Connections that are in use already get no stack.'},
};

// A button outlives the figures that it was made with, so it looks them up when it is pressed.
// route has the name and the id of a route, or is undefined for the whole pool.
function actionButton(card, route, name) {
  const button = element('button', actions[name].dangerous && 'dangerous', actions[name].label);
  button.dataset.action = name;
  button.onclick = () => ask(card.state, route, name);
  return button;
}

function actionButtons(card, figures, route) {
  return readOnly ? [] : figures.actions.filter(name => actions[name].offered?.(figures) ?? true).map(name => actionButton(card, route, name));
}

// ask has the operator confirm an action, and sends it.
function ask(pool, route, name) {
  const figures = route === undefined ? pool : pool.routes.shown.find(r => r.id === route.id);
  if (!figures) return;
  const action = actions[name], number = action.number?.(figures), input = byId('number');
  const target = route ? [', route ', ...routeLabel(pool.routes, route)] : pool.routes ? [', all routes'] : [];
  byId('confirm-title').replaceChildren(`${action.label}: `, named(pool.name), ...target);
  byId('confirm-text').textContent = action.text(figures);
  byId('confirm-error').textContent = '';
  Object.assign(byId('go'), {textContent: action.label, className: action.dangerous ? 'dangerous' : ''});
  byId('number-row').hidden = input.disabled = !number;
  if (number) {
    byId('number-label').textContent = number.label;
    Object.assign(input, {min: number.min, max: number.max, value: number.value});
  }
  byId('confirm-form').onsubmit = event => {
    event.preventDefault();
    send({pool: pool.name, route: route?.name, id: route?.id, action: name, ...number && {[number.field]: input.valueAsNumber}});
  };
  byId('confirm').showModal();
  if (number) input.select(); else byId('cancel').focus();
}

async function send(request) {
  // A header takes only bytes, so a character such as a curly quote goes as UTF-8, as it would from curl.
  const token = String.fromCharCode(...new TextEncoder().encode(byId('token').value.trim())), toast = byId('toast');
  byId('go').disabled = true;
  try {
    const response = await fetch(address({}), {
      method: 'POST', body: JSON.stringify(request), signal: AbortSignal.timeout(giveUpAfter),
      headers: {'Content-Type': 'application/json', ...token && {Authorization: 'Bearer ' + token}},
    });
    const answer = await response.json();
    if (response.ok) {
      byId('confirm').close();
      Object.assign(toast, {textContent: answer.done, hidden: false});
      clearTimeout(toast.timer);
      toast.timer = setTimeout(() => toast.hidden = true, 6000);
    } else {
      byId('confirm-error').textContent = `Nothing was changed: ${answer.error}.`;
      if (answer.needs === 'token') {
        byId('token-row').hidden = false;
        byId('token').focus();
      }
    }
  } catch {
    byId('confirm-error').textContent = 'The dashboard did not answer, so the change may or may not have been made. Look at the events before you try again.';
  }
  byId('go').disabled = false;
  refresh();
}

function newCard() {
  const root = byId('pool').content.firstElementChild.cloneNode(true);
  const card = {
    part: name => root.querySelector('.' + name),
    connections: new Chart('Connections', number, 2), queue: new Chart('Queue', number, 2),
    holds: new Chart('Hold time', duration, 0.001), tiles: new Map(),
    waits: new Chart('Wait', duration, 0.01), rates: new Chart('Per second', number, 2),
  };
  card.part('charts').append(card.connections.figure, card.holds.figure, card.queue.figure, card.waits.figure, card.rates.figure);
  card.part('filter').oninput = event => {
    routeFilter = event.target.value;
    for (const other of cards.values()) other.part('filter').value = routeFilter;
    refresh();
  };
  byId('pools').append(root);
  return card;
}

const meanWait = p => p.waited ? p.waitSeconds / p.waited : 0;
const perSecond = field => p => p.seconds ? p[field] / p.seconds : 0;

function showFinding(card, p, alone) {
  const {level, cause, summary, advice} = p.diagnosis, chip = (text, level) => element('span', 'chip ' + level, text);
  fill(card.part('chips'),
    p.pinned && chip('Limit pinned', ''),
    p.routes ? p.routes.breakersOpen > 0 && chip(`Breakers open: ${number(p.routes.breakersOpen)}`, 'trouble')
      : chip('Breaker ' + p.breaker, p.breaker === 'closed' ? '' : 'trouble'),
    chip(levelNames[level], level));
  fill(card.part('finding'),
    (advice || cause && !alone) && element('p', 'advice ' + level, !alone && element('b', '', summary + ' '), advice),
    p.dialError && element('p', p.failedDials ? '' : 'quiet',
      element('small', '', 'Last dial error', ...p.dialErrorRoute ? [' on ', named(p.dialErrorRoute)] : [],
        `, ${duration(Math.max(1, Math.round(p.dialErrorAgeSeconds)))} ago` + (p.failedDials ? '' : '. Dials have worked since')),
      element('code', '', p.dialError)));
}

function showTiles(card, p) {
  // Each tile is filled by itself, so that selecting one figure pauses no other.
  const tile = (label, value, note, level) => {
    if (!card.tiles.has(label)) card.tiles.set(label, card.part('tiles').appendChild(element('div')));
    fill(card.tiles.get(label), element('dt', '', label), element('dd', level, element('b', '', value), element('small', '', note)));
  };
  const {lately} = p, ill = p.diagnosis.level !== 'ok', low = p.priorities?.at(-1).waiting ?? 0;
  const share = number(Math.min(100, 100 * lately.waited / Math.max(1, lately.served)));
  // When few are served, those who still wait say more than the mean.
  const [wait, waitNote] = p.longestWaitSeconds > 2 * meanWait(lately) ? [p.longestWaitSeconds, 'the longest, so far'] : [meanWait(lately), lately.waited ? `${share}% waited` : ''];
  const {cause} = p.diagnosis, usually = (value, format) => value ? `usually ${format(value)}` : '';
  // Loans outlast a limit that has just been lowered.
  const over = p.active > p.limit;
  tile('In use', number(p.active) + (p.unlimited || over ? '' : ' of ' + number(p.limit)),
    over ? `limit lowered to ${number(p.limit)}` : `peak ${number(p.peakActive)}`, ill && p.active >= p.limit && 'warning');
  tile('Idle', number(p.idle), p.opening ? `${number(p.opening)} opening` : '');
  tile('Callers/s', number(p.demand), usually(p.usualDemand, number), cause === 'demand' && 'warning');
  tile('Hold time', p.holdSeconds ? duration(p.holdSeconds) : '–', usually(p.usualHoldSeconds, duration), cause === 'holds' && 'warning');
  tile('Waiting', number(p.waiting - low), low ? `and ${number(low)} of low priority` : `peak ${number(p.peakWaiting)}`, ill && p.waiting > low && 'warning');
  tile('Wait', duration(wait), waitNote);
  tile('Served', number(perSecond('served')(lately)), 'per second');
  tile('Turned away', number(perSecond('turnedAway')(lately)), 'per second', lately.turnedAway > 0 && 'trouble');
}

function showPriorities(card, {priorities, lately}) {
  const row = (tag, ...cells) => element('tr', '', ...cells.map(cell => element(tag, '', cell)));
  fill(card.part('priorities'), ...priorities ? [
    row('th', 'Priority', 'Waiting', 'Mean wait', 'Queued per second', 'Shed per second'),
    ...priorities.map(p => row('td', p.name, number(p.waiting), duration(meanWait(p)), ...[p.waited, p.shed].map(n => number(n / (lately.seconds || 1))))),
  ] : []);
}

function showCharts(card, p) {
  const points = p.history ?? [], series = (label, ink, style, value, height) => ({label, ink, style, value, height});
  // A limit far above anything in use would flatten the rest of the chart, so it runs along the top.
  const offScale = Math.max(...points.map(q => q.limit)) > 20 * Math.max(1, ...points.map(q => q.open));
  const limit = {...series(offScale ? `limit (${number(p.limit)}, off the scale)` : 'limit', 'text', 'line', q => q.limit), offScale};
  const mark = (label, percent) => series(label, 'text', 'dashed', q => q.limit * percent / 100);
  card.connections.show(points, [
    series('idle', 'idle', 'area', q => q.open - q.active, q => q.open),
    series('in use', 'active', 'area', q => q.active),
    ...p.unlimited ? [] : [limit],
    ...!offScale && p.highMark ? [mark(`high mark (${p.highMark}%)`, p.highMark), mark(`low mark (${p.lowMark}%)`, p.lowMark)] : [],
  ]);
  card.holds.show(points, [
    series(p.routes ? 'mean of the routes' : 'present', 'active', 'area', q => q.holdSeconds),
    series('usual', 'text', 'dashed', q => q.usualHoldSeconds),
  ]);
  card.queue.show(points, [
    ...p.priorities ? [series('low priority', 'idle', 'area', q => q.waitingLow, q => q.waiting)] : [],
    series('callers waiting', 'waiting', 'area', q => q.waiting - q.waitingLow),
  ]);
  card.waits.show(points, [series('mean of those who queued' + (p.priorities ? ', without low priority' : ''), 'waiting', 'area', meanWait)]);
  card.rates.show(points, [
    series('served', 'idle', 'area', perSecond('served')),
    series('turned away', 'failed', 'line', perSecond('turnedAway')),
    series('failed dials', 'dials', 'line', perSecond('dialFailures')),
  ]);
}

function showHosts(card, {hosts}) {
  const row = h => element('div', 'host' + (h.inUse ? '' : ' warning'),
    element('b', '', named(h.name)), element('span', '', h.role),
    element('span', '', h.role === 'replica' && `lag ${duration(h.lagSeconds)}`), element('span', '', `${number(100 * h.share)}% of reads`),
    !h.inUse && element('p', '', 'Not in use: ', element('code', '', h.error)));
  fill(card.part('hosts'), ...hosts ? [element('h3', '', 'Hosts'), ...hosts.map(row)] : []);
}

// routeLabel adds the id where masking or clipping has made two names alike.
function routeLabel(routes, route) {
  const label = named(route.name), alike = routes.shown.filter(r => named(r.name).textContent === label.textContent);
  return alike.length > 1 ? [label, ` #${route.id}`] : [label];
}

function showRoutes(card, {name, routes}) {
  card.part('routes').hidden = !routes;
  if (!routes) return;
  card.part('route-count').textContent = `${routes.shown.length} of ${routes.matching.toLocaleString('en')}, the worst and busiest first`;
  fill(card.part('route-list'), ...routes.shown.map(r => foldable(`${name}\n${r.id}`, 'route ' + r.diagnosis.level, [
    element('b', '', ...routeLabel(routes, r)),
    element('span', 'quiet', ` ${r.active} in use, ${r.idle} idle, ${r.waiting} waiting, limit ${r.limit}` + (r.pinned ? ' (pinned)' : '') +
      (r.holdSeconds ? `, held ${duration(r.holdSeconds)}` : '')),
    r.diagnosis.cause && element('p', '', r.diagnosis.summary),
  ], r.diagnosis.advice && element('p', '', r.diagnosis.advice), r.dialError && element('code', '', r.dialError), element('div', 'buttons', ...actionButtons(card, r, {name: r.name, id: r.id})))));
}

function showHolders(card, p) {
  card.part('holder-count').textContent = p.holders.length < p.active && p.holders.length ? `oldest ${p.holders.length}` : '';
  fill(card.part('stacks'),
    p.stacksSeconds > 0 && element('span', 'chip warning', `${duration(Math.ceil(p.stacksSeconds))} left`),
    !readOnly && p.actions.includes('stacks') && actionButton(card, undefined, 'stacks'));
  const row = (h, i) => {
    const who = [h.route && named(h.route), h.backendPID && `pid ${h.backendPID}`].filter(Boolean);
    const listed = (...parts) => parts.flatMap(part => [', ', part]).slice(1);
    const age = h.ageSeconds >= 1 ? duration(Math.floor(h.ageSeconds)) : h.stack ? duration(h.ageSeconds) : '< 1 s';
    // The caller's folders are left to the whole stack.
    const caller = (h.caller ?? h.stack?.[0])?.replace(/^\S*\/(\S+ \()/, '$1').replace(/ \(.*\/(.*\))$/, ' ($1');
    return element('div', h.ageSeconds >= 30 ? 'row warning' : 'row', element('span', '', age), h.stack
      ? foldable(`${p.name}\n${h.route}\n${h.backendPID ?? i}\n${h.stack}`, '', listed(...who, caller), element('pre', '', h.stack.join('\n')))
      : who.length ? element('span', '', ...listed(...who)) : element('span', 'quiet', 'no stack was recorded'));
  };
  fill(card.part('holders'), ...p.holders.map(row), !p.holders.length && element('p', 'quiet', p.active ? 'This pool does not report who holds its connections.' : 'No connection is in use.'));
}

const eventTitles = {
  high_mark: () => 'High mark', low_mark: () => 'Low mark', warm: e => `Opening ${e.count} ahead of demand`, resize: e => `Limit set to ${e.count}`,
  drain: e => `Closed ${e.count} idle`, breaker: () => 'Breaker', reset: () => 'Reset', resume: () => 'Control resumed', leak: () => 'Leak',
  dial_failed: () => 'Dial failed', dials_failing: () => 'Dials keep failing', dials_recovered: () => 'Dials recovered',
};

function showEvents(card, p) {
  const level = e => e.error || e.kind === 'leak' ? 'trouble' : e.kind === 'dials_recovered' ? 'ok' : '';
  fill(card.part('events'), ...p.events.map(e => element('div', 'row', element('span', '', clock(e.time)), element('div', e.routine ? 'quiet' : level(e),
    element('b', '', (eventTitles[e.kind]?.(e) ?? e.kind) + (e.byOperator ? ' by an operator' : '') + (e.times > 1 ? ` (${number(e.times)} times)` : '')),
    ...e.route ? [e.times > 1 ? ', last on ' : ' on ', named(e.route)] : [], e.kind !== 'dial_failed' && `: ${e.reason}`, e.error && element('code', '', e.error)))),
  !p.events.length && element('p', 'quiet', 'None since the dashboard started.'));
}

function showHeadline(level, text) {
  byId('banner').className = level;
  document.title = `${levelSigns[level]} ${text}`;
  if (byId('headline').textContent !== document.title) byId('headline').textContent = document.title;
}

function show(state) {
  readOnly = state.readOnly;
  showHeadline(state.level, state.summary);
  byId('updated').textContent = `${location.host}, at ${clock(state.time)}` + (readOnly ? ', read-only' : '');
  if (cards.size !== state.pools.length || state.pools.some(p => !cards.has(p.name))) { // the program has started again, with other pools
    cards.clear();
    byId('pools').replaceChildren();
  }
  // The worst come first when the page loads, and then keep their places under the reader's finger.
  const rank = p => Object.keys(levelNames).indexOf(p.diagnosis.level), worstFirst = [...state.pools].sort((a, b) => rank(b) - rank(a));
  byId('banner').onclick = () => getSelection().isCollapsed && cards.get(worstFirst[0].name).part('name').scrollIntoView();
  for (const p of worstFirst) {
    if (!cards.has(p.name)) cards.set(p.name, newCard());
    const card = Object.assign(cards.get(p.name), {state: p});
    fill(card.part('name'), named(p.name));
    fill(card.part('sizing'), p.sizing.summary && element('span', '', p.sizing.summary));
    showFinding(card, p, state.pools.length === 1);
    fill(card.part('actions'), ...actionButtons(card, p));
    for (const showPart of [showTiles, showHosts, showCharts, showPriorities, showRoutes, showHolders, showEvents]) showPart(card, p);
  }
}

// refresh shows the state, or says that what is shown is old. Only the latest request counts.
async function refresh() {
  clearTimeout(timer);
  const request = ++latestRequest;
  for (const button of byId('periods').children) button.setAttribute('aria-pressed', button.value === period);
  const state = await fetch(address({format: 'json', history: period, route: routeFilter}), {signal: AbortSignal.timeout(giveUpAfter)})
    .then(response => response.ok ? response.json() : null).catch(() => null);
  if (request !== latestRequest) return;
  // Each request makes the program visit every route.
  const routes = state?.pools.reduce((sum, p) => sum + (p.routes?.count ?? 0), 0) ?? 0;
  timer = setTimeout(refresh, (refreshEvery + routes / routesPerMillisecond) * (document.hidden ? 10 : 1));
  byId('pools').classList.toggle('stale', !state);
  if (state) {
    lastHeard = state.time;
    show(state);
  } else {
    showHeadline('trouble', 'The program does not answer.' + (lastHeard ? ` These figures are from ${clock(lastHeard)}.` : ''));
  }
}

byId('cancel').onclick = () => byId('confirm').close();
byId('periods').onclick = event => { period = event.target.value || period; refresh(); };
document.onvisibilitychange = refresh;
document.onpointerdown = () => { pressing = true; };
document.onpointerup = document.onpointercancel = document.oncontextmenu = () => { setTimeout(() => pressing = false); };
refresh();
