'use strict';
const data = JSON.parse(document.getElementById('data').textContent);
const LEFT = 150, RIGHT = 12, AXIS = 22;
const colour = name => getComputedStyle(document.documentElement).getPropertyValue('--' + name);

function add(parent, tag, text = '') {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  return element;
}

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= 999.5 && unit + 1 < units.length; unit++) value /= step;
  return `${Number(value.toPrecision(3))} ${units[unit]}`;
}
const time = ns => scaled(ns, 1000, ['ns', 'µs', 'ms', 's']);
const size = kib => scaled(kib, 1024, ['KiB', 'MiB', 'GiB', 'TiB']);
const greatest = values => values.reduce((a, b) => Math.max(a, b), 0);

// Tables: a click sorts downwards, the next upwards, and the third restores the order.
const UNITS = {
  'µs': 1e3, ms: 1e6, s: 1e9, KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, TiB: 2 ** 40, PiB: 2 ** 50,
  'kB/s': 1e3, 'MB/s': 1e6, 'GB/s': 1e9, 'TB/s': 1e12,
};
function figure(text) {
  const [, number, unit] = /([-+]?\d[\d.]*(?:e-?\d+)?) ?(\S*)/.exec(text) || [];
  return number ? number * (UNITS[unit] || 1) : -Infinity;
}
for (const table of document.querySelectorAll('table')) {
  const body = table.tBodies[0], rows = [...body.rows], headings = [...table.tHead.rows[0].cells];
  headings.forEach((heading, column) => heading.addEventListener('click', () => {
    const order = { null: 'descending', descending: 'ascending' }[heading.getAttribute('aria-sort')];
    headings.forEach(other => other.removeAttribute('aria-sort'));
    if (!order) return body.append(...rows);
    heading.setAttribute('aria-sort', order);
    const compare = (a, b) => (heading.className ? 0 : figure(a) - figure(b)) || a.localeCompare(b);
    const sorted = [...rows].sort((a, b) => compare(a.cells[column].textContent, b.cells[column].textContent));
    body.append(...order === 'ascending' ? sorted : sorted.reverse());
  }));
}

const tip = Object.assign(add(document.body, 'div'), { id: 'tip', hidden: true });
const redraws = [];
const redrawAll = () => redraws.forEach(redraw => redraw());

// `draw(pen, width)` paints it, and `describe(x, y, width)` says what is under the pointer.
function chart(title, hint, height, draw, describe) {
  const parent = document.getElementById('charts');
  add(add(parent, 'h2', title), 'small', hint);
  const canvas = add(add(parent, 'figure'), 'canvas');
  canvas.style.height = height + 'px';
  canvas.setAttribute('role', 'img');
  canvas.setAttribute('aria-label', title);
  redraws.push(() => {
    [canvas.width, canvas.height] = [canvas.clientWidth, height].map(length => length * devicePixelRatio);
    const pen = canvas.getContext('2d');
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: '12px system-ui, sans-serif', textBaseline: 'middle' });
    draw(pen, canvas.clientWidth);
  });
  canvas.addEventListener('pointerleave', () => tip.hidden = true);
  canvas.addEventListener('pointermove', event => {
    tip.textContent = describe(event.offsetX, event.offsetY, canvas.clientWidth) || '';
    tip.hidden = !tip.textContent;
    tip.style.left = Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20) + 'px';
    tip.style.top = event.clientY + 16 + 'px';
  });
  return canvas;
}

function write(pen, text, x, y, { align = 'left', room = Infinity, ink = colour('faint') } = {}) {
  const width = pen.measureText(text).width;
  if (width > room) text = text.slice(0, Math.max(0, Math.floor(text.length * room / width) - 2)) + '…';
  Object.assign(pen, { fillStyle: ink, textAlign: align });
  pen.fillText(text, x, y);
}

function box(pen, fill, x, y, width, height) {
  pen.fillStyle = fill;
  pen.fillRect(x, y, width, height);
}

function stepChart(series) {
  const HEIGHT = 110, TOP = 14, count = greatest(series.map(each => each.ns.length * each.stride));
  // Start-up would flatten all other steps, so its bars end at the top.
  const most = 1.1 * greatest(series.flatMap(each => each.ns.slice(Math.ceil(each.warm_up / each.stride)))) || 1;
  const level = ns => HEIGHT - (HEIGHT - TOP) * Math.min(1, ns / most);
  const hint = series.length > 1 ? 'grey is before, and blue after' : 'grey is start-up';
  chart('Step times', hint, HEIGHT + AXIS, (pen, width) => {
    const unit = (width - LEFT - RIGHT) / count;
    series.forEach((each, side) => each.ns.forEach((ns, index) => {
      const slot = unit * each.stride, bar = slot / series.length;
      const isGrey = series.length > 1 ? side === 0 : index * each.stride < each.warm_up;
      const drawn = bar > 4 ? bar - 1 : Math.max(bar, 1);
      box(pen, colour(isGrey ? 'faint' : 'blue'), LEFT + index * slot + side * bar, level(ns), drawn, HEIGHT - level(ns));
    }));
    const median = series.at(-1).median_ns;
    box(pen, colour('ink'), LEFT, level(median), width - LEFT - RIGHT, 1);
    write(pen, 'median ' + time(median), LEFT - 8, level(median), { align: 'right' });
    if (level(median) > TOP + 14) write(pen, time(most), LEFT - 8, TOP, { align: 'right' });
    write(pen, 'step 1', LEFT, HEIGHT + AXIS / 2);
    write(pen, String(count), width - RIGHT, HEIGHT + AXIS / 2, { align: 'right' });
  }, (x, _, width) => {
    const step = Math.floor((x - LEFT) / (width - LEFT - RIGHT) * count);
    return series.flatMap(({ side, ns, stride }) => {
      const index = Math.floor(step / stride), first = index * stride + 1;
      const which = stride > 1 ? `slowest of steps ${first}-${first + stride - 1}` : `step ${first}`;
      return index in ns ? [`${side} ${which}: ${time(ns[index])}`] : [];
    }).join(';');
  });
}

// The part of the run that the charts over time show, as shares of it.
let shown = [0, 1];
const shareAt = (x, width) => shown[0] + (shown[1] - shown[0]) * (x - LEFT) / (width - LEFT - RIGHT);

// `combine` makes one value of the slices under a pixel, and `most` is the value that fills a lane.
function timeChart(title, lanes, most, combine, format, fill) {
  if (!lanes.length) return;
  const { begin_ns, length_ns, gpus_left_out } = data.timeline, LANE = lanes.length > 8 ? 16 : 44;
  const valueAt = (values, x, width) => {
    const [from, to] = [x, x + 1].map(edge => Math.min(values.length - 1, Math.floor(shareAt(edge, width) * values.length)));
    return combine(values.slice(from, Math.max(to, from + 1)));
  };
  const moment = share => ((begin_ns + share * length_ns) / 1e9).toFixed(6) + ' s';
  const hint = `a full lane is ${format(most)}; drag to zoom in, and click to zoom out`;
  const more = gpus_left_out ? `; ${gpus_left_out} more GPUs are not drawn` : '';
  const canvas = chart(title, hint + more, lanes.length * LANE + AXIS, (pen, width) => {
    lanes.forEach(([name, values], lane) => {
      const floor = (lane + 1) * LANE;
      write(pen, name, 8, floor - LANE / 2, { room: LEFT - 12 });
      box(pen, colour('rule'), LEFT, floor, width - LEFT - RIGHT, 1);
      pen.fillStyle = colour(fill);
      for (let x = LEFT; x < width - RIGHT; x++) {
        const height = Math.ceil((LANE - 4) * valueAt(values, x, width) / most);
        pen.fillRect(x, floor - height, 1, height);
      }
    });
    ['left', 'center', 'right'].forEach((align, half) => {
      const x = LEFT + half * (width - LEFT - RIGHT) / 2;
      write(pen, moment(shareAt(x, width)), x, lanes.length * LANE + AXIS / 2, { align });
    });
  }, (x, y, width) => {
    const lane = lanes[Math.floor(y / LANE)], isInside = lane && x >= LEFT && x < width - RIGHT;
    return isInside && `${lane[0]} at ${moment(shareAt(x, width))}: ${format(valueAt(lane[1], x, width))}`;
  });
  let start = 0;
  const place = event => Math.min(Math.max(event.offsetX, LEFT), canvas.clientWidth - RIGHT);
  canvas.style.cursor = 'col-resize';
  canvas.addEventListener('pointerdown', event => start = place(event));
  canvas.addEventListener('pointerup', event => {
    const ends = [start, place(event)].sort((a, b) => a - b);
    shown = ends[1] - ends[0] > 3 ? ends.map(x => shareAt(x, canvas.clientWidth)) : [0, 1];
    redrawAll();
  });
}

function heatMap({ names, rows }) {
  const ROW = 22, NAMES = 190, cell = width => (width - NAMES - RIGHT) / names.length;
  chart('Ranks', 'red is above the median of its row, and blue below', rows.length * ROW + AXIS, (pen, width) => {
    rows.forEach((row, line) => {
      write(pen, row.name, 8, (line + 0.5) * ROW, { room: NAMES - 12 });
      const scale = Math.max(row.median_ns / 2, greatest(row.ns.map(ns => Math.abs(ns - row.median_ns))));
      row.ns.forEach((ns, rank) => {
        const x = NAMES + rank * cell(width);
        pen.globalAlpha = 0.6 * Math.abs(ns - row.median_ns) / scale;
        box(pen, colour(ns > row.median_ns ? 'red' : 'blue'), x, line * ROW, cell(width), ROW - 1);
        pen.globalAlpha = 1;
        if (cell(width) > 56) write(pen, time(ns), x + cell(width) / 2, (line + 0.5) * ROW, { align: 'center', ink: colour('ink') });
      });
    });
    names.forEach((name, rank) => rank % Math.ceil(70 / cell(width)) ||
      write(pen, 'rank ' + name, NAMES + (rank + 0.5) * cell(width), rows.length * ROW + AXIS / 2, { align: 'center' }));
  }, (x, y, width) => {
    const row = rows[Math.floor(y / ROW)], rank = Math.floor((x - NAMES) / cell(width));
    return row && rank in names && `${row.name} on rank ${names[rank]}: ${time(row.ns[rank])}`;
  });
}

function flameGraph({ title, boxes }) {
  const ROW = 20, DEEPEST = 200;
  const nodes = boxes.map(([, name, ns]) => ({ name, ns, begin: 0, depth: 0, used: 0 }));
  nodes.forEach((node, index) => {
    if (!index) return;
    const parent = nodes[boxes[index][0]];
    [node.begin, node.depth] = [parent.begin + parent.used, parent.depth + 1];
    parent.used += node.ns;
  });
  let focus = nodes[0];
  const under = (x, y, width) => {
    const ns = focus.begin + focus.ns * x / width;
    return nodes.find(node => node.depth === Math.floor(y / ROW) && node.begin <= ns && ns < node.begin + node.ns);
  };
  const hue = name => 18 + [...name].reduce((sum, letter) => (31 * sum + letter.codePointAt(0)) % 997, 0) % 34;
  const height = ROW * (1 + Math.min(DEEPEST, greatest(nodes.map(node => node.depth))));
  const canvas = chart(title, 'click a box to widen it', height, (pen, width) => {
    for (const node of nodes) {
      const [left, right] = [node.begin, node.begin + node.ns].map(ns => Math.min(width, Math.max(0, width * (ns - focus.begin) / focus.ns)));
      if (right - left < 0.5) continue;
      box(pen, `hsl(${hue(node.name)} 85% 68%)`, left, node.depth * ROW, Math.max(0.5, right - left - 1), ROW - 1);
      if (right - left > 30) write(pen, node.name, left + 4, (node.depth + 0.5) * ROW, { room: right - left - 8, ink: '#1c2128' });
    }
  }, (...place) => {
    const node = under(...place);
    return node && `${node.name}: ${time(node.ns)} (${(100 * node.ns / nodes[0].ns).toFixed(1)}%)`;
  });
  canvas.style.cursor = 'pointer';
  canvas.addEventListener('click', event => {
    focus = under(event.offsetX, event.offsetY, canvas.clientWidth) || nodes[0];
    redrawAll();
  });
}

if (data.steps.length) stepChart(data.steps);
if (data.timeline) {
  const lanes = key => data.timeline.gpus.filter(gpu => gpu[key].some(Boolean)).map(gpu => [gpu.name, gpu[key]]);
  const mean = values => values.reduce((a, b) => a + b, 0) / values.length, memory = lanes('memory_kib');
  timeChart('GPU use', lanes('busy_percent'), 100, mean, percent => `${percent.toFixed(0)}% busy`, 'blue');
  timeChart('GPU memory', memory, greatest(memory.flatMap(lane => lane[1])), greatest, size, 'green');
}
if (data.ranks) heatMap(data.ranks);
(data.flames || []).forEach(flameGraph);
addEventListener('resize', redrawAll);
matchMedia('(prefers-color-scheme: dark)').addEventListener('change', redrawAll);
redrawAll();
