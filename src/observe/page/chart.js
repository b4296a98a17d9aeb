
function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => made.setAttribute(name, value));
  made.textContent = text;
  return made;
}

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 3, 4, 6, 8, 10].find((step) => step * unit >= value) * unit;
}

// Each series has a `name`, a `value` for each time (null for none), and is an `area`, a `stroke` or both.
function drawChart(svg, times, series) {
  const { width, height } = svg.getBoundingClientRect();
  const [left, right, top, bottom] = [44, width - 2, 8, height - 20];
  const last = times.at(-1) ?? 0;
  const minutes = [1, 2, 5, 10].find((span) => span * 60000 >= last - (times[0] ?? 0)) ?? 10;
  const highest = roundUp(Math.max(2, ...series.flatMap((each) => each.values)));
  const x = (time) => Math.max(left, right - ((last - time) / (minutes * 60000)) * (right - left));
  const y = (value) => bottom - (value / highest) * (bottom - top);

  const shapes = [0, highest / 2, highest].flatMap((value) => [
    shape("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
    shape("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, short(value)),
  ]);
  shapes.push(
    shape("text", { x: left, y: height - 3 }, `${minutes} min ago`),
    shape("text", { x: right, y: height - 3, "text-anchor": "end" }, "now"),
  );
  for (const { name, values, area, stroke } of series) {
    const points = values.flatMap((value, at) => (value === null ? [] : [[x(times[at]), y(value)]]));
    if (points.length < 2) continue;
    const line = `M${points.join("L")}`;
    if (area) shapes.push(shape("path", { class: `area ${name}`, d: `${line}V${bottom}H${points[0][0]}Z` }));
    if (stroke) shapes.push(shape("path", { class: `stroke ${name}`, d: line }));
  }
  svg.replaceChildren(...shapes);
}
