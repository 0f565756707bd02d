// What all pictures share.

export const INK = "#1c2430";
export const ACCENT = "#0b5cad";
export const GOOD = "#14683b";
// Told apart with any kind of colour vision (Okabe and Ito).
export const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#999999"];

/** Plotly reads tags in its labels, and in hover templates `%{…}` too. */
export const plain = (text) => String(text).replace(/[&<>%]/g, (c) => `&#${c.charCodeAt(0)};`);
export const clipped = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);
export const axis = (title, more = {}) => ({
  title: { text: plain(clipped(title, 50)), standoff: 8, font: { size: 13 } }, gridcolor: "#e8ebef", zeroline: false, automargin: true, ...more,
});

/** A range that holds these values, with a margin. */
export function around(values) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const margin = 0.08 * (high - low) || 1;
  return [low - margin, high + margin];
}

export function draw(id, traces, layout) {
  const shared = {
    height: 400,
    margin: { l: 10, r: 10, t: 10, b: 10 },
    font: { family: "system-ui, sans-serif", size: 13, color: INK },
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", traceorder: "normal" },
    hovermode: "closest",
  };
  return Plotly.react(id, traces, { ...shared, ...layout }, { responsive: true, displayModeBar: false });
}
