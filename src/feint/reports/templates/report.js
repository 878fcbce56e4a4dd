"use strict";
// Only one page of targets is ever in the document, and users' names go in only as text.
const PAGE = 6;
const get = (id) => document.getElementById(id);
const cards = JSON.parse(get("data").textContent);
let first = 0;

function drawing(nodes, fakes, hidden) {
  const svg = get("drawing").content.firstElementChild.cloneNode();
  const add = (tag, attributes, words = "") => {
    const part = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
    for (const [name, value] of Object.entries(attributes)) part.setAttribute(name, value);
    part.textContent = words;
  };
  const height = 18 * Math.max(nodes.length + (hidden > 0), 1.5 * fakes.length, 2) + 8;
  svg.setAttribute("viewBox", `0 0 340 ${height}`);
  const nodeAt = (i) => (height * (i + 0.5)) / (nodes.length + (hidden > 0));
  const fakeAt = (i) => (height * (i + 0.5)) / fakes.length;
  const arc = (x, bend, from, to) => `M${x} ${from} Q${x + bend} ${(from + to) / 2} ${x} ${to}`;
  nodes.forEach(([, beside], i) => beside && add("path", { class: "real", d: arc(190, -14 - 5 * i, nodeAt(0), nodeAt(i)) }));
  fakes.forEach(([ends, others], i) => {
    ends.forEach((end) => add("path", { class: "link", d: `M60 ${fakeAt(i)} L190 ${nodeAt(end)}` }));
    others.forEach((other) => add("path", { class: "link", d: arc(60, 26, fakeAt(i), fakeAt(other)) }));
    add("rect", { class: "fake", x: 54, y: fakeAt(i) - 6, width: 12, height: 12 });
    add("text", { x: 48, y: fakeAt(i) + 4, "text-anchor": "end" }, `fake ${i + 1}`);
  });
  nodes.forEach(([name], i) => {
    add("circle", { class: i ? "other" : "target", cx: 190, cy: nodeAt(i), r: i ? 5 : 7 });
    const short = [...name].length > 20 ? [...name].slice(0, 19).join("") + "…" : name;
    add("text", { x: 202, y: nodeAt(i) + 4, "font-weight": i ? 400 : 700 }, short);
  });
  if (hidden) add("text", { x: 184, y: nodeAt(nodes.length) + 4 }, `and ${hidden} more links`);
  return svg;
}

function show(start) {
  const wanted = get("search").value.trim().toLowerCase();
  const found = cards.filter(([verdict, , , nodes]) =>
    wanted ? nodes[0][0].toLowerCase().includes(wanted) : verdict === get("verdict").value);
  const page = found.slice((first = start), start + PAGE);
  get("cards").replaceChildren(...page.map(([, queries, story, nodes, fakes, hidden]) => {
    const card = document.createElement("div");
    card.className = "card";
    if (fakes.length) card.append(drawing(nodes, fakes, hidden));
    const words = card.appendChild(document.createElement("p"));
    words.textContent = story;
    words.appendChild(document.createElement("small")).textContent = `Queries: ${queries}`;
    return card;
  }));
  get("place").textContent = page.length ? `${first + 1} to ${first + page.length} of ${found.length}` : "None";
  get("back").disabled = first === 0;
  get("next").disabled = first + PAGE >= found.length;
}

get("verdict").onchange = () => { get("search").value = ""; show(0); };
get("search").oninput = () => show(0);
get("back").onclick = () => show(first - PAGE);
get("next").onclick = () => show(first + PAGE);
show(0);
