// The call browser. Prompts and replies only ever become text nodes, never markup.
"use strict";

const CALLS_AT_ONCE = 40;
const PARTS_KEPT = 12;
const CONTROLS = ["left", "right", "date", "stock"];

const byId = (id) => document.getElementById(id);
const waiting = new Map();
const loaded = new Map();
let index;
let latestDrawing = 0;

// Each data script calls this with its name and its compressed JSON.
function received(name, packed) {
  waiting.get(name)(packed);
}

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

function load(name) {
  if (!loaded.has(name)) {
    const script = document.createElement("script");
    const packed = new Promise((resolve, reject) => {
      waiting.set(name, resolve);
      script.onerror = reject;
      script.onload = () => {
        script.remove();
        reject(new Error(`${name}.js holds no data`)); // This does nothing once it is resolved.
      };
    });
    script.src = `calls-viewer/${name}.js`;
    document.head.append(script);
    if (loaded.size >= PARTS_KEPT) loaded.delete(loaded.keys().next().value);
    loaded.set(name, packed.then(unpack));
  }
  return loaded.get(name);
}

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// Give a list these pairs of value and title. It keeps the wanted value if that is among them.
function fill(id, options, wanted, fallback = options[0][0]) {
  byId(id).replaceChildren(...options.map(([value, title]) => new Option(title, value)));
  byId(id).value = options.some(([value]) => value === wanted) ? wanted : fallback;
}

// The run to set beside another: a twin of the same episode, or else any other run of the agent.
function companion(left) {
  const own = index.runs[left];
  const others = index.runs.filter((run) => run !== own && run.agent === own.agent);
  const alike = others.filter((run) => run.episode === own.episode);
  const best = alike.find((run) => run.twin) ?? alike.find((run) => run.real !== own.real) ?? alike[0] ?? others[0];
  return best ? String(index.runs.indexOf(best)) : "";
}

function fillControls(wanted) {
  const runs = index.runs.map((run, at) => [String(at), run.name]);
  fill("left", runs, wanted.get("left"), String(Math.max(index.runs.findIndex((run) => run.real), 0)));
  fill("right", [["", index.words.none], ...runs], wanted.get("right"), companion(byId("left").value));

  const shown = [byId("left").value, byId("right").value].filter(Boolean).map((at) => index.runs[at]);
  const days = [...new Set(shown.flatMap((run) => Object.keys(run.parts)))].sort();
  const dated = days.filter((day) => !day.startsWith("#")).map((day) => [day, day]);
  const undated = days.filter((day) => day.startsWith("#")).map((day) => [day, `${index.words.undated} ${day}`]);
  fill("date", [...dated, ...undated], wanted.get("date"));

  const stocks = Object.entries(Object.assign({}, ...shown.map((run) => index.stocks[run.agent])));
  const named = stocks.map(([symbol, name]) => [symbol, `${symbol} ${name}`]);
  fill("stock", [["", index.words.all_stocks], ...named], wanted.get("stock"));
}

function mentionOf(spellings) {
  const escaped = spellings.map((spelling) => spelling.replace(/[.*+?^${}()|[\]\\]/g, "\\$&"));
  return new RegExp(`(?<![A-Za-z0-9])(${escaped.join("|")})(?![A-Za-z0-9])`);
}

function textBlock(role, text, mention) {
  const block = element("pre", role);
  const pieces = mention ? text.split(mention) : [text];
  pieces.forEach((piece, at) => block.append(at % 2 ? element("mark", "", piece) : piece));
  return block;
}

// A call's texts are laid out only when it is opened.
function callBlock(call, part, mention, isOpen) {
  const time = call.is_time_inferred ? `${call.time} (${index.words.inferred})` : call.time;
  const block = element("details", "", element("summary", "", element("strong", "", time), ` ${call.where}`));
  const layOut = () => {
    if (block.childElementCount > 1) return;
    call.texts.forEach(([role, number], at) => {
      if (role !== call.texts[at - 1]?.[0]) block.append(element("h4", "", index.words[role]));
      block.append(textBlock(role, part.texts[number], mention));
    });
    requestAnimationFrame(() => {
      for (const mark of block.querySelectorAll("mark:first-of-type")) mark.parentNode.scrollTop = mark.offsetTop - 60;
    });
  };
  block.addEventListener("toggle", layOut);
  block.open = isOpen;
  if (isOpen) layOut();
  return block;
}

function callList(calls, part, mention) {
  const list = element("div", "calls");
  const more = element("button", "more", index.words.more);
  const extend = () => {
    const start = list.childElementCount;
    const next = calls.slice(start, start + CALLS_AT_ONCE);
    list.append(...next.map((call, at) => callBlock(call, part, mention, start + at === 0)));
    more.hidden = list.childElementCount === calls.length;
  };
  more.addEventListener("click", extend);
  extend();
  return calls.length ? [list, more] : [element("p", "soft", index.words.no_call)];
}

function decisionTable(decisions, part) {
  if (!decisions.length) return element("p", "soft", index.words.no_decision);
  const rows = decisions.map(({ time, symbol, rating, side, quantity, price, reason, note }) => {
    const label = part.spellings[symbol]?.[0] ?? symbol;
    const shares = quantity?.toLocaleString("en", { signDisplay: "exceptZero" });
    const traded = [rating, side, shares, price && `@ ${price.toLocaleString("en")}`];
    return element(
      "tr",
      "",
      element("td", "text", time),
      element("td", "text", label === symbol ? String(symbol) : `${label} (${symbol})`),
      element("td", "text", traded.filter(Boolean).join(" ")),
      element("td", "prose", [reason, note].filter(Boolean).join(" · ")),
    );
  });
  return element("div", "scroll", element("table", "", ...rows));
}

async function sideOf(run, date, stock) {
  if (run === "") return [];
  const number = index.runs[run].parts[date];
  if (number === undefined) return [element("p", "soft", index.words.no_call)];
  const part = await load(`${run}-${number}`);
  let { calls, decisions } = part.days[date];
  const blocks = [];
  let mention = null;
  if (stock) {
    const spellings = part.spellings[stock] ?? [stock];
    mention = mentionOf(spellings);
    calls = calls.filter((call) => call.texts.some(([, text]) => mention.test(part.texts[text])));
    decisions = decisions.filter((decision) => decision.symbol === stock);
    blocks.push(element("p", "", `${index.words.shown_as} `, element("mark", "", spellings[0])));
  }
  if (!date.startsWith("#")) blocks.push(element("h3", "", index.words.decision), decisionTable(decisions, part));
  return [...blocks, ...callList(calls, part, mention)];
}

// The address holds the choice, so that a view can be cited.
async function draw() {
  const drawing = ++latestDrawing;
  try {
    index ??= await load("index");
    fillControls(new URLSearchParams(location.hash.slice(1)));
    const [left, right, date, stock] = CONTROLS.map((id) => byId(id).value);
    const sides = await Promise.all([sideOf(left, date, stock), sideOf(right, date, stock)]);
    if (drawing !== latestDrawing) return;
    byId("left-calls").replaceChildren(...sides[0]);
    byId("right-calls").replaceChildren(...sides[1]);
    byId("failure").hidden = true;
  } catch (error) {
    for (const side of ["left", "right"]) byId(`${side}-calls`).replaceChildren();
    byId("failure").hidden = false;
    throw error;
  }
}

function choose(event) {
  const chosen = new URLSearchParams(CONTROLS.map((id) => [id, byId(id).value]));
  if (event?.target.id === "left") chosen.delete("right");
  location.hash = chosen.toString();
}

function step(days) {
  const list = byId("date");
  list.selectedIndex = Math.min(Math.max(list.selectedIndex + days, 0), list.length - 1);
  choose();
}

for (const id of CONTROLS) byId(id).addEventListener("change", choose);
byId("earlier").addEventListener("click", () => step(-1));
byId("later").addEventListener("click", () => step(1));
addEventListener("hashchange", draw);
draw();
