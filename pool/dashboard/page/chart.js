// This file has the helpers that make elements and text, and the charts. Text only ever
// enters the page as a text node, so no name or error can be taken for markup.

function element(tag, className, ...children) {
  const e = document.createElement(tag);
  if (className) e.className = className;
  e.append(...children.filter(Boolean));
  return e;
}

function shape(tag, attributes, text = '') {
  const e = document.createElementNS('http://www.w3.org/2000/svg', tag);
  for (const [name, value] of Object.entries(attributes)) e.setAttribute(name, value);
  e.textContent = text;
  return e;
}

// named shows a name of the program's: clipped in its middle, and isolated in case it runs from right to left.
function named(name) {
  const letters = [...name.replace(/\p{Bidi_Control}/gu, '')];
  const e = element('bdi', '', letters.length > 60 ? letters.slice(0, 30).join('') + '…' + letters.slice(-29).join('') : letters.join(''));
  e.title = name;
  return e;
}

const number = n => n.toLocaleString('en', n >= 1e4 ? {notation: 'compact'} : {maximumFractionDigits: n < 10 ? 1 : 0});
const clock = time => new Date(time).toLocaleTimeString('en-GB');

function duration(seconds) {
  if (seconds > 0 && seconds < 0.001) return number(seconds * 1e6) + ' µs';
  if (seconds < 1) return number(seconds * 1000) + ' ms';
  if (seconds < 120) return number(seconds) + ' s';
  return seconds < 7200 ? Math.round(seconds / 60) + ' min' : Math.round(seconds / 3600) + ' h';
}

// roundUp returns the top of an axis, whose half is a round number too.
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  const steps = unit === 1 ? [2, 4, 6, 8, 10] : [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10];
  return unit * steps.find(step => step * unit >= value);
}

// A Chart draws series over time. Each has a label, an ink, a style (area, line or dashed) and
// a value for a point, and may have a height to be drawn at. One that is offScale does not stretch
// the axis, and runs along the top where it is above it. Pointing at the chart shows the values.
class Chart {
  constructor(title, format, leastTop) {
    Object.assign(this, {title, format, leastTop, pointer: null, points: [], series: []});
    this.caption = element('figcaption');
    this.svg = shape('svg', {role: 'img', 'aria-label': title});
    this.figure = element('figure', '', this.caption, this.svg);
    const point = x => { this.pointer = x; this.draw(); };
    this.svg.onpointermove = e => point(e.clientX - this.svg.getBoundingClientRect().left);
    this.svg.onpointerleave = () => point(null);
    new ResizeObserver(() => this.draw()).observe(this.svg);
  }

  show(points, series) {
    Object.assign(this, {points, series});
    this.draw();
  }

  draw() {
    const {points, series, svg} = this;
    const left = 50, right = svg.clientWidth - 1, top = 10, bottom = svg.clientHeight - 18;
    const ends = p => Date.parse(p.time), begins = p => ends(p) - p.seconds * 1000;
    const last = points.length ? ends(points.at(-1)) : Date.now();
    const first = Math.min(last - 60e3, ...points.slice(0, 1).map(begins));
    const height = (s, p) => (s.height ?? s.value)(p);
    const most = roundUp(Math.max(this.leastTop, ...series.filter(s => !s.offScale).flatMap(s => points.map(p => height(s, p)))));
    const x = time => Math.round(left + (right - left) * (time - first) / (last - first));
    const y = value => (bottom - (bottom - top) * Math.min(1, value / most)).toFixed(1);

    const shapes = [0, most / 2, most].flatMap(value => [
      shape('line', {class: 'rule', x1: left, x2: right, y1: y(value), y2: y(value)}),
      shape('text', {x: left - 6, y: y(value), dy: 4, 'text-anchor': 'end'}, value ? this.format(value) : '0'),
    ]);
    const ticks = right > 600 ? 4 : 1;
    for (let i = 0; i <= ticks; i++) {
      const time = first + (last - first) * i / ticks, anchor = i === 0 ? 'start' : i === ticks ? 'end' : 'middle';
      shapes.push(shape('text', {x: x(time), y: bottom + 15, 'text-anchor': anchor}, clock(time)));
    }
    // A line that lies at zero throughout would only look like trouble.
    for (const s of series.filter(s => points.some(p => height(s, p) > 0))) {
      const steps = points.map(p => `V${y(height(s, p))}H${x(ends(p))}`).join(''), start = x(begins(points[0]));
      const d = s.style === 'area' ? `M${start},${bottom}${steps}V${bottom}Z` : `M${start},${y(height(s, points[0]))}${steps}`;
      shapes.push(shape('path', {class: `${s.style} ink-${s.ink}`, d}));
    }
    const pointed = this.pointer === null ? undefined : points.find(p => x(ends(p)) >= this.pointer);
    if (pointed) shapes.push(shape('line', {class: 'cursor', x1: this.pointer, x2: this.pointer, y1: top, y2: bottom}));
    svg.replaceChildren(...shapes);

    const key = s => element('span', '', element('i', `${s.style} ink-${s.ink}`), s.label, pointed && ' ' + this.format(s.value(pointed)));
    this.caption.replaceChildren(element('b', '', pointed ? clock(pointed.time) : this.title), ...series.filter(s => s.label).map(key));
  }
}

