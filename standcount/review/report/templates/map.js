const map = byId("map");
const MARGIN = { l: 55, r: 2, t: 2, b: 28, autoexpand: false };
const wrapDegrees = (degrees) => ((degrees + 540) % 360) - 180;
let selectedLayer = null;

function padBounds([west, south, east, north], margin) {
  const pad = margin * Math.max(east - west, north - south, 1);
  return { x: scaleLengths([west - pad, east + pad]), y: scaleLengths([south - pad, north + pad]) };
}

const getCurrentView = () => ({ x: [...map.layout.xaxis.range], y: [...map.layout.yaxis.range] });

// Expands the view to the map's aspect ratio, as Plotly does for equal axis scales.
function matchAspectRatio({ x, y }) {
  const ratio = (map.clientWidth - MARGIN.l - MARGIN.r) / (map.clientHeight - MARGIN.t - MARGIN.b);
  const height = Math.max(y[1] - y[0], (x[1] - x[0]) / ratio);
  const resizeRange = ([low, high], size) => [(low + high - size) / 2, (low + high + size) / 2];
  return { x: resizeRange(x, height * ratio), y: resizeRange(y, height) };
}

function buildCoverageShape(fillcolor) {
  const path = data.map.coverage.map((ring) => `M${ring.map(scaleLengths).join("L")}Z`).join("");
  return { type: "path", path, fillcolor, fillrule: "evenodd", line: { width: 0 }, layer: "below" };
}

// Masks the uncovered part of each zone with one polygon: an anticlockwise frame
// around the map, joined to each clockwise ring of the coverage.
function buildUncoveredTrace() {
  const [west, south, east, north] = data.map.bounds, margin = 2 * data.map.zones.cell;
  const corner = [west - margin, south - margin];
  const frame = [corner, [east + margin, south - margin], [east + margin, north + margin], [west - margin, north + margin], corner];
  const points = [...frame, ...data.map.coverage.flatMap((ring) => [...ring, corner])].map(scaleLengths);
  const [x, y] = [0, 1].map((axis) => points.map((point) => point[axis]));
  return { x, y, mode: "lines", line: { width: 0, simplify: false }, fill: "toself", fillcolor: UNCOVERED_COLOUR, hoverinfo: "skip" };
}

// An entry with `before` is a colour scale, labelled at both ends.
function showLegend(entries) {
  byId("legend").replaceChildren(...entries.map(([name, colour, before]) => {
    const entry = document.createElement("span"), key = document.createElement("i");
    key.className = before ? "key scale" : "key", key.style.background = colour;
    entry.append(before ?? "", key, name);
    return entry;
  }));
}

async function drawMap(view = getCurrentView()) {
  const layer = LAYERS[selectedLayer](view), plants = buildPlantLayer(view);
  if (layer.traces[0]?.type === "heatmap") {
    layer.traces[0].opacity = plants ? 0.55 : 1;
    layer.legend.push(["too little seen to judge", COVERED_COLOUR]);
    layer.traces.push(buildUncoveredTrace());
  }
  if (plants && store.gaps && selectedLayer === "density") {
    const gaps = LAYERS.gaps(view);
    layer.traces.push(...gaps.traces), layer.legend.push(...gaps.legend);
  }
  const ground = buildGroundLayer();
  layer.traces.push(...ground.traces), layer.legend.push(...ground.legend);
  const traces = [...layer.traces, ...(plants?.traces ?? []), ...buildOverlays(view, layer)];
  const axis = { showgrid: false, zeroline: false, ticks: "outside", tickcolor: BORDER_COLOUR, ticksuffix: ` ${data.units.length}`, nticks: 8 };
  showLegend([...layer.legend, ...(plants?.legend ?? []), ["not seen", UNCOVERED_COLOUR]]);
  await Plotly.react(map, traces, {
    ...STYLE,
    margin: { ...MARGIN },
    xaxis: { ...axis, range: view.x },
    yaxis: { ...axis, range: view.y, scaleanchor: "x" },
    plot_bgcolor: UNCOVERED_COLOUR,
    dragmode: "pan",
    hovermode: "closest",
    shapes: data.map.coverage.length ? [buildCoverageShape(layer.coverageColour ?? COVERED_COLOUR)] : [],
  }, { ...CONFIG, scrollZoom: true, doubleClick: false });
}

function selectLayer(layer) {
  selectedLayer = layer;
  for (const button of byId("layers").children) button.ariaPressed = button.dataset.layer === layer;
  if (layer === "coverage") byId("track").checked = true;
}

function showPosition({ points: [point] }) {
  const [lon, lat] = [point.x, point.y].map((value, i) => data.map.origin[i] + value / PER_METRE / data.map.metresPerDegree[i]);
  let text = `${lat.toFixed(7)}, ${wrapDegrees(lon).toFixed(7)}`;
  if (point.data.type === "heatmap") {
    const cell = point.pointIndex[0] * data.map.zones.columns + point.pointIndex[1];
    const { density, crops, weeds, weedClass } = store.zones;
    text = `Zone offset ${text}: ${formatDensity(density[cell])}; ${crops[cell]} crop plants`;
    if (weedClass[cell] >= 0) text += `, ${weeds[cell]} weeds`;
  }
  byId("position").textContent = text;
}

function zoomToBounds(bounds) {
  byId("field").scrollIntoView();
  return drawMap(matchAspectRatio(padBounds(bounds, 0.15)));
}

async function startMap() {
  const onClick = (selector, handler) => {
    for (const element of document.querySelectorAll(selector)) element.addEventListener("click", () => handler(element.dataset));
  };
  const fitView = () => drawMap(matchAspectRatio(padBounds(data.map.bounds, 0.03)));
  await loadLayers();
  selectLayer(byId("layers").firstElementChild.dataset.layer);
  await fitView();
  map.on("plotly_relayout", (change) => "xaxis.range[0]" in change && drawMap());
  map.on("plotly_hover", showPosition).on("plotly_click", showPosition);
  onClick("#fit", fitView);
  onClick("#track", () => drawMap());
  onClick("[data-layer]", ({ layer }) => (selectLayer(layer), drawMap()));
  onClick("[data-zoom]", ({ zoom }) => {
    const zoomRange = ([low, high]) => [-1, 1].map((side) => (low + high + side * zoom * (high - low)) / 2);
    drawMap({ x: zoomRange(getCurrentView().x), y: zoomRange(getCurrentView().y) });
  });
  onClick("[data-position]", ({ position }) => {
    const [x, y] = position.split(",").map((degrees, i) => wrapDegrees(degrees - data.map.origin[i]) * data.map.metresPerDegree[i]);
    store.pin = scaleLengths([x, y]);
    zoomToBounds([x - 2.5, y - 2.5, x + 2.5, y + 2.5]);
  });
  onClick("[data-plot]", ({ plot }) => {
    const [xs, ys] = [0, 1].map((axis) => data.map.plots[plot].rings.flat().map((point) => point[axis]));
    zoomToBounds([Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)]);
  });
}
