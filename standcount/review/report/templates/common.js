const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const TEXT_COLOUR = "#1c2620", MUTED_COLOUR = "#59665e", BORDER_COLOUR = "#dde2dc";
const STYLE = {
  font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: MUTED_COLOUR },
  showlegend: false,
  hoverlabel: { bgcolor: TEXT_COLOUR, bordercolor: TEXT_COLOUR, font: { color: "#fff", size: 13 } },
};
const CONFIG = { displayModeBar: false, responsive: true, showTips: false };

// Plotly interprets HTML tags in its text.
const escapeHtml = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const formatNumber = (value) => value.toLocaleString("en-US", { maximumSignificantDigits: 3 });

// The inverse of map_data.pack_columns.
async function unpackColumns(text, columns) {
  const binary = atob(text), packed = new Uint8Array(binary.length);
  for (let i = 0; i < packed.length; i++) packed[i] = binary.charCodeAt(i);
  const stream = new Response(packed).body.pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const total = bytes.length / 4, length = total / columns;
  return Array.from({ length: columns }, (_, column) => {
    const values = new Int32Array(length);
    for (let i = 0, offset = column * length, sum = 0; i < length; i++, offset++) {
      sum += bytes[offset] | (bytes[total + offset] << 8) | (bytes[2 * total + offset] << 16) | (bytes[3 * total + offset] << 24);
      values[i] = sum;
    }
    return values;
  });
}

// Plotly does not resize by itself for the narrower print layout.
matchMedia("print").addEventListener("change", () => {
  for (const plot of document.querySelectorAll(".js-plotly-plot")) {
    Plotly.relayout(plot, { width: plot.clientWidth, height: plot.clientHeight });
    if (!matchMedia("print").matches) Plotly.relayout(plot, { width: null, height: null });
  }
});
