// Yields to the event loop first, so that the page stays responsive.
async function drawChart(id, traces, xTitle, yaxis = {}) {
  await new Promise((resolve) => setTimeout(resolve));
  const axis = { gridcolor: "#eef0ec", zerolinecolor: BORDER_COLOUR, fixedrange: true, automargin: true };
  await Plotly.newPlot(id, traces, {
    ...STYLE,
    margin: { l: 36, r: 8, t: 8, b: 36 },
    xaxis: { ...axis, showgrid: false, title: { text: xTitle, standoff: 4, font: { size: 12 } } },
    yaxis: { ...axis, rangemode: "tozero", ticklabelstandoff: 4, ...yaxis },
    bargap: 0.1,
    dragmode: false,
  }, CONFIG);
}

async function drawCharts() {
  const { spacing, rows, hand, health, healthAxis } = data.charts;
  const [green, amber] = data.replant.colours, blue = data.weeds.colours[1];
  const buildSeries = ([x, y]) => ({ x, y, mode: x.length < 30 ? "lines+markers" : "lines", line: { color: green, width: 1.5 }, hoverinfo: "x+y", cliponaxis: false });
  if (spacing) {
    const color = spacing.band.map((band) => [blue, green, amber][band]);
    const hovertext = spacing.band.map((band) => ["doubles", "well spaced", "misses"][band]);
    const bars = { type: "bar", x: spacing.x, y: spacing.percent, marker: { color }, hovertext, hoverinfo: "y+text" };
    await drawChart("spacing", [bars], `${spacing.unit}; the last bar holds the rest`, { ticksuffix: "%" });
    await drawChart("rows", [buildSeries(rows)], "row");
  }
  if (hand) {
    const x = [Math.min(...hand.hand, ...hand.drone), Math.max(...hand.hand, ...hand.drone)];
    const buildLine = (y, style) => ({ x, y, mode: "lines", line: style, hoverinfo: "skip" });
    const traces = [buildLine(x, { color: MUTED_COLOUR, width: 1, dash: "dot" })];
    if (hand.slope !== null) traces.push(buildLine(x.map((count) => hand.intercept + hand.slope * count), { color: green, width: 2 }));
    traces.push({ x: hand.hand, y: hand.drone, hovertext: hand.names.map(escapeHtml), hoverinfo: "x+y+text", mode: "markers", marker: { color: TEXT_COLOUR, size: 7 } });
    await drawChart("hand", traces, "by hand; the dotted line is 1:1", { title: { text: "by drone" }, rangemode: "normal" });
  }
  for (const [i, { points }] of health.entries()) await drawChart(`health-${i}`, [buildSeries(points)], healthAxis);
}
