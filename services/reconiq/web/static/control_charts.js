// Draws each .control-chart from the page's #history. Exams are evenly spaced, in order of acquisition.
// `_drawn` in web/pages/scanner.py writes the data. A trace holds one measure, as arrays with an entry for each exam.
const { exams, marked, traces, changes, onsets } = JSON.parse(document.getElementById("history").textContent);
const x = exams.map((_, index) => index);
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`).trim();
// Plotly reads a subset of HTML in labels, so text that quotes a DICOM tag must be escaped.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

// The layers of one chart, from the back: the band between the control limits, the centre line, a dot for each exam,
// the running average, its points beyond the limits, a ring on the marked exam, and a triangle at each change in the
// headers.
function marks(measure, digits) {
  const trace = traces[measure];
  const far = exams.map((exam) => exam.far.includes(measure));
  const line = (y, style, more) => ({ x, y, mode: "lines", line: style, hoverinfo: "skip", ...more });
  const judged = x.filter((index) => trace.smoothed[index] !== null);
  const outside = judged.filter((i) => trace.smoothed[i] < trace.lower[i] || trace.smoothed[i] > trace.upper[i]);
  const label = (exam, index) =>
    `${exam.when}<br>measured ${trace.measured[index]?.toFixed(digits)}` +
    (exam.diameter_mm ? ` at ${exam.diameter_mm.toFixed(0)} mm` : "") +
    (far[index] ? "<br>far from the chart" : "") +
    (exam.live ? "" : "<br>backfilled or a prior");
  return [
    line(judged.map((i) => trace.lower[i]), { width: 0 }, { x: judged }),
    line(judged.map((i) => trace.upper[i]), { width: 0 }, { x: judged, fill: "tonexty", fillcolor: `${colour("accent")}24` }),
    line(trace.centre, { width: 1, dash: "dash", color: colour("soft") }),
    {
      x, y: trace.adjusted, mode: "markers", text: exams.map(label), customdata: exams.map((exam) => exam.result_id),
      marker: {
        size: far.map((is) => (is ? 10 : exams.length > 400 ? 3 : 6)), opacity: 0.8,
        line: { width: exams.map((exam) => (exam.live ? 0 : 1)) },
        color: far.map((is) => colour(is ? "bad" : "dot")),
        symbol: exams.map((exam, index) => (far[index] ? "diamond" : "circle") + (exam.live ? "" : "-open")),
      },
      hovertemplate: `<b>%{y:.${digits}f}</b><br>%{text}<extra></extra>`,
    },
    line(trace.smoothed, { width: 2.2, color: colour("accent") }),
    { x: outside, y: outside.map((i) => trace.smoothed[i]), mode: "markers", marker: { size: 6, color: colour("bad") }, hoverinfo: "skip" },
    {
      name: "marked", x: marked === null ? [] : [marked], y: [trace.adjusted[marked]], mode: "markers", hoverinfo: "skip", cliponaxis: false,
      marker: { size: 17, symbol: "circle-open", color: colour("ink"), line: { width: 2 } },
    },
    {
      x: changes.map((change) => change.index - 0.5), y: changes.map(() => 1), yaxis: "y2", mode: "markers",
      text: changes.map((change) => plain(change.text)), hoverinfo: "text", cliponaxis: false,
      marker: { size: 9, symbol: "triangle-down", color: colour("warn") },
    },
  ];
}

// The range of the y axis. It takes in only the latest control limits, because those of a new average are so wide
// that they would flatten the rest of the chart.
function extent({ adjusted, smoothed, lower, upper, site }) {
  const values = [...adjusted, ...smoothed, lower.at(-1), upper.at(-1), site].filter((value) => value !== null);
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const bottom = low - 0.15 * (high - low);
  return high > low ? [low >= 0 ? Math.max(0, bottom) : bottom, high + 0.15 * (high - low)] : undefined;
}

function layout(trace, width) {
  const ticks = []; // a tick marks the first exam of a day or month, if it is over 75 pixels from the last tick
  for (const index of x) {
    const fits = !ticks.length || ((index - ticks.at(-1)) / x.length) * width > 75;
    if (fits && exams[index].tick !== exams[index - 1]?.tick) ticks.push(index);
  }
  const upright = { yref: "paper", y0: 0, y1: 1, layer: "below" };
  return {
    margin: { l: 50, r: 20, t: 16, b: 34 }, showlegend: false, hovermode: "closest", dragmode: false,
    paper_bgcolor: "transparent", plot_bgcolor: "transparent",
    font: { family: getComputedStyle(document.body).fontFamily, size: 11.5, color: colour("soft") },
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("line"), font: { color: colour("ink") } },
    xaxis: { range: [-1, x.length], tickvals: ticks, ticktext: ticks.map((index) => exams[index].tick), tickangle: 0, showgrid: false, zeroline: false },
    yaxis: { range: extent(trace), gridcolor: colour("line"), zeroline: false, nticks: 6, ticklabelstandoff: 6 },
    yaxis2: { overlaying: "y", range: [0, 1], visible: false },
    shapes: [
      // The line shows where the marked exam is, even if this measure was withheld from it.
      ...(marked === null ? [] : [{ ...upright, type: "line", x0: marked, x1: marked, line: { width: 1, color: colour("soft") } }]),
      ...(trace.site === null ? [] : [{ type: "line", xref: "paper", x0: 0, x1: 1, y0: trace.site, y1: trace.site, line: { width: 1.5, dash: "dash", color: colour("good") } }]),
      ...onsets.map(([start, end]) => ({ ...upright, type: "rect", x0: start - 0.5, x1: end - 0.5, fillcolor: `${colour("bad")}12`, line: { width: 0 } })),
      ...changes.map(({ index }) => ({ ...upright, type: "line", x0: index - 0.5, x1: index - 0.5, line: { width: 1.5, dash: "dot", color: colour("warn") } })),
    ],
  };
}

for (const element of document.querySelectorAll(".control-chart")) {
  const { measure, digits } = element.dataset;
  await Plotly.newPlot(element, marks(measure, Number(digits)), layout(traces[measure], element.clientWidth), { displayModeBar: false, responsive: true });
  element.on("plotly_click", ({ points: [point] }) => point.customdata && location.assign(`/results/${point.customdata}`));
}
