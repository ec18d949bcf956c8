// Each layer returns its traces and legend for `view`, which is in the user's length unit.
const PER_METRE = 1 / data.units.metresPerLength;
const PER_STEP = PER_METRE / 200; // packed positions are in steps of 5 mm
const MAX_PLANTS = 8000, MAX_GAPS = 2500;
const UNCOVERED_COLOUR = "#eceeea", COVERED_COLOUR = "#fdfcf7", CROP_COLOURS = ["#12351f", "#174a7c", "#7a4b00"], WEED_COLOUR = "#c2189b";
const GROUND_COLOURS = { bare: "#d8c3ad", road: "#aeb2b8", vegetation: "#a3b8b0", "other crop": "#b9aed0" };
const DENSITY_SCALE = ["#8c3d0a", "#dd9a45", "#f5e6a3", "#b9dba0", "#3d8f5f"];
const scaleLengths = (values) => values.map((value) => value * PER_METRE);
const convertDensity = (perHa) => perHa * data.units.haPerArea;
const formatDensity = (perHa) => `${formatNumber(convertDensity(perHa))} plants/${data.units.area}`;
const isInView = (view, x, y) => x >= view.x[0] && x <= view.x[1] && y >= view.y[0] && y <= view.y[1];
const store = {};

async function loadLayers() {
  const { zones, gaps, plants } = data.map;
  if (zones) {
    const [density, replant, weedClass, crops, weeds] = await unpackColumns(zones.values, 5);
    store.zones = { density, replant, weedClass, crops, weeds };
    store.densityStops = computeDensityStops(density.filter((value) => value >= 0).sort());
  }
  if (gaps) store.gaps = await unpackColumns(gaps, 4);
  if (plants) store.plants = await unpackColumns(plants, 3);
}

// Returns the density at each colour stop. Green starts over the thresholds, if any.
function computeDensityStops(sorted) {
  const top = sorted[Math.floor(0.98 * (sorted.length - 1))] || 1;
  const [below, above] = data.thresholds;
  if (!below) return [0, 0.3, 0.55, 0.75, 1].map((fraction) => fraction * top);
  return [0.3 * below, 0.85 * below, (below + above) / 2, 1.05 * above, Math.max(top, 1.4 * above)];
}

function buildZoneTrace(values, style) {
  const { corner, cell, columns } = data.map.zones, z = [];
  for (let start = 0; start < values.length; start += columns) {
    z.push(Array.from(values.subarray(start, start + columns), (value) => (value < 0 ? null : value)));
  }
  const [x0, y0] = scaleLengths(corner.map((edge) => edge + cell / 2)), step = cell * PER_METRE;
  return { type: "heatmap", z, x0, y0, dx: step, dy: step, hoverinfo: "none", hoverongaps: false, showscale: false, ...style };
}

const classifyDensity = (perHa) => data.thresholds.filter((limit) => perHa < limit).length;

function buildClassLayer(values, { names, colours }, sampleClasses) {
  const colorscale = colours.flatMap((colour, i) => [[i / colours.length, colour], [(i + 1) / colours.length, colour]]);
  return {
    traces: [buildZoneTrace(values, { colorscale, zmin: -0.5, zmax: colours.length - 0.5 })],
    legend: names.map((name, i) => [name, colours[i]]),
    sampleMarkers: (samples) => ({ color: sampleClasses(samples).map((i) => colours[i]) }),
  };
}

function buildLineTrace(rings, line) {
  const points = rings.flatMap((ring) => [...ring.map(scaleLengths), [null, null]]);
  return { x: points.map(([x]) => x), y: points.map(([, y]) => y), mode: "lines", line, hoverinfo: "skip" };
}

const LAYERS = {
  density() {
    const stops = store.densityStops, [low, high] = [stops[0], stops.at(-1)];
    const colorscale = stops.map((stop, i) => [(stop - low) / (high - low), DENSITY_SCALE[i]]);
    const ramp = `linear-gradient(90deg, ${colorscale.map(([offset, colour]) => `${colour} ${100 * offset}%`)})`;
    return {
      traces: [buildZoneTrace(store.zones.density, { colorscale, zmin: low, zmax: high })],
      legend: [[formatDensity(high), ramp, formatNumber(convertDensity(low))]],
      sampleMarkers: ([, , perHa]) => ({ color: perHa, colorscale, cmin: low, cmax: high }),
    };
  },
  replant: () => buildClassLayer(store.zones.replant, data.replant, ([, , perHa]) => perHa.map(classifyDensity)),
  weeds: () => buildClassLayer(store.zones.weedClass, data.weeds, ([, , , weedClass]) => weedClass),
  gaps(view) {
    const [xs, ys, dxs, dys] = store.gaps, x = [], y = [], text = [];
    let inside = 0;
    for (let i = 0; i < xs.length; i++) {
      const [x0, y0, x1, y1] = [xs[i], ys[i], xs[i] + dxs[i], ys[i] + dys[i]].map((steps) => steps * PER_STEP);
      const across = Math.max(x0, x1) >= view.x[0] && Math.min(x0, x1) <= view.x[1];
      if (across && Math.max(y0, y1) >= view.y[0] && Math.min(y0, y1) <= view.y[1] && ++inside <= MAX_GAPS) {
        const label = `Gap of ${formatNumber(Math.hypot(x1 - x0, y1 - y0))} ${data.units.length}`;
        x.push(x0, x1, null), y.push(y0, y1, null), text.push(label, label, "");
      }
    }
    const colour = data.replant.colours.at(-1);
    const name = inside > MAX_GAPS ? `the ${formatNumber(MAX_GAPS)} longest gaps in view` : "gap";
    const trace = { x, y, hovertext: text, hoverinfo: "text", mode: "lines", line: { color: colour, width: 2 } };
    return { traces: [trace], legend: [[name, colour]] };
  },
  coverage: () => ({ traces: [], legend: data.map.coverage.length ? [["seen", "#bcd9c4"]] : [], coverageColour: "#bcd9c4" }),
};

// Returns null if `view` contains more than MAX_PLANTS.
function buildPlantLayer(view) {
  if (!store.plants) return null;
  const [xs, ys, classIds] = store.plants, byClass = data.classes.map(() => ({ x: [], y: [] }));
  let count = 0;
  for (let i = 0; i < xs.length; i++) {
    const x = xs[i] * PER_STEP, y = ys[i] * PER_STEP;
    if (!isInView(view, x, y)) continue;
    if (++count > MAX_PLANTS) return null;
    byClass[classIds[i]].x.push(x), byClass[classIds[i]].y.push(y);
  }
  const size = count > 4000 ? 2.2 : count > 2500 ? 3 : count > 600 ? 5 : 8, traces = [], legend = [];
  data.classes.forEach(({ name, weed }, i) => {
    if (!byClass[i].x.length) return;
    const marker = { size: weed ? size + 3 : size, color: weed ? WEED_COLOUR : CROP_COLOURS[i % CROP_COLOURS.length], symbol: weed ? "diamond" : "circle" };
    traces.push({ ...byClass[i], mode: "markers", marker, hovertext: escapeHtml(name), hoverinfo: "text", name: "plants" });
    legend.push([name, marker.color]);
  });
  return { traces, legend };
}

// Outlines the sown ground, and fills the seen ground that is not in the stand.
function buildGroundLayer() {
  const traces = [], legend = [];
  for (const { name, rings } of data.map.ground) {
    if (name === "sown") {
      traces.push(buildLineTrace(rings, { color: TEXT_COLOUR, width: 2, dash: "dash" }));
      continue;
    }
    const colour = GROUND_COLOURS[name] ?? GROUND_COLOURS.road;
    // One path returns to its start after each ring, so that holes stay unfilled.
    const path = rings.flatMap((ring) => [...ring, rings[0][0]]);
    traces.unshift({ ...buildLineTrace([path], { width: 0, simplify: false }), fill: "toself", fillcolor: colour });
    legend.push([name === "bare" ? "bare: failed, or never sown" : `left out: ${name}`, colour]);
  }
  return { traces, legend };
}

function buildOverlays(view, layer) {
  const { track, boundary, plots, samples } = data.map, traces = [];
  if (boundary.length) traces.push(buildLineTrace(boundary, { color: TEXT_COLOUR, width: 2 }));
  if (samples && layer.sampleMarkers) {
    const marker = { ...layer.sampleMarkers(samples), size: 15, line: { color: TEXT_COLOUR, width: 1 } };
    const hovertext = samples[2].map(formatDensity);
    traces.push({ x: scaleLengths(samples[0]), y: scaleLengths(samples[1]), mode: "markers", marker, hovertext, hoverinfo: "text" });
  }
  if (plots) {
    traces.push(buildLineTrace(plots.flatMap((plot) => plot.rings), { color: TEXT_COLOUR, width: 1 }));
    const visible = plots.filter((plot) => isInView(view, ...scaleLengths(plot.xy)));
    const [x, y] = [0, 1].map((axis) => visible.map((plot) => plot.xy[axis] * PER_METRE));
    const text = visible.map((plot) => escapeHtml(plot.name)), textfont = { color: TEXT_COLOUR, size: 12, weight: 600, shadow: "0 0 3px #fff" };
    if (visible.length <= 60) traces.push({ x, y, text, textfont, mode: "text", hoverinfo: "skip" });
  }
  if (store.pin) {
    const marker = { symbol: "circle-open", size: 34, color: TEXT_COLOUR, line: { width: 2 } };
    traces.push({ x: [store.pin[0]], y: [store.pin[1]], mode: "markers", marker, hoverinfo: "skip" });
  }
  if (byId("track").checked) {
    const style = { line: { color: "#174a7c", width: 1.2 }, marker: { size: 4 }, hoverinfo: "skip", name: "track" };
    traces.push({ x: scaleLengths(track[0]), y: scaleLengths(track[1]), mode: track[0].length < 600 ? "lines+markers" : "lines", ...style });
  }
  return traces;
}
