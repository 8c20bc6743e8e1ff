// Keeps a page up to date, says how old it is, and moves it through time.

import { drawMap, startMap } from "./map.js";
import { patch } from "./patch.js";
import { updatePlots } from "./plots.js";
import { ageText, clockText, localIso, localise } from "./times.js";

/** In seconds: how long an answer may take, and how late a sample may be. */
const PATIENCE = 10;
const GRACE = 5;
/** A page rests for this many times as long as its last update took. */
const REST = 4;
/** In milliseconds: the pause in typing after which a search starts. */
const TYPING = 150;

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @returns {T}
 */
function element(selector, type) {
  const found = document.querySelector(selector);
  if (!(found instanceof type)) {
    throw new Error(`the page has no ${selector}`);
  }
  return found;
}

const page = element("#page", HTMLElement);
const age = element("#age", HTMLElement);
const alarm = element("#alarm", HTMLElement);
const search = element("#search input", HTMLInputElement);
const moment = element("#moment input", HTMLInputElement);

/** When the last answer came, by this browser's steady clock. The server's may differ from ours. */
let answeredAt = performance.now();
let isAnswering = true;
let requests = 0;
let timer = 0;

function isLive() {
  return page.dataset.past === undefined && page.dataset.paused === undefined;
}

function showAge() {
  const { now, time, read, interval, past } = page.dataset;
  const serverNow = Number(now) + (performance.now() - answeredAt) / 1000;
  const seconds = serverNow - Number(time);
  const lag = serverNow - Number(read);
  let text = past ? `${ageText(serverNow - Number(past))} ago` : `Sample ${ageText(seconds)} old`;
  if (!past && lag > seconds + GRACE) {
    text += `, counters ${ageText(lag)} old`;
  }
  age.textContent = text;
  const last = `What you see is from ${clockText(Number(time))}.`;
  const pace = Math.max(Number(interval), Number(page.dataset.pace));
  let warning = "";
  if (!isAnswering) {
    warning = `The monitor does not answer. ${last}`;
  } else if (isLive() && seconds > 3 * pace + GRACE) {
    warning = `The monitor takes no samples. ${last}`;
  }
  if (alarm.textContent !== warning) {
    alarm.textContent = warning;
  }
  alarm.hidden = !warning;
  document.body.classList.toggle("stale", warning !== "");
}

/** Finishes what the server cannot draw. */
function settle() {
  const past = Number(page.dataset.past);
  if (document.activeElement !== moment) {
    moment.value = localIso(Number.isNaN(past) ? Number(page.dataset.now) : past);
  }
  drawMap();
  updatePlots({ now: Number(page.dataset.now), past }, goTo);
  showAge();
}

/** @param {number} spent The milliseconds that the last update took. */
function schedule(spent) {
  clearTimeout(timer);
  if ((isLive() || !isAnswering) && !document.hidden) {
    timer = setTimeout(refresh, Math.max(1000 * Number(page.dataset.pace), REST * spent));
  }
}

/** @returns {Promise<Document | null>} The page afresh, if the monitor gives it. */
async function fetchPage() {
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(1000 * PATIENCE) });
    return response.ok ? new DOMParser().parseFromString(await response.text(), "text/html") : null;
  } catch {
    return null;
  }
}

async function refresh() {
  const request = ++requests;
  const start = performance.now();
  const fresh = await fetchPage();
  if (request !== requests) {
    return;
  }
  const model = fresh?.getElementById("page");
  isAnswering = Boolean(model);
  if (fresh && model) {
    answeredAt = performance.now();
    document.title = fresh.title;
    localise(model);
    patch(page, model);
    settle();
    performance.clearMeasures();
    performance.measure("patch", { start: answeredAt });
  }
  showAge();
  schedule(isAnswering ? performance.now() - start : 0);
}

/**
 * This page's address with one parameter changed.
 * @param {string} key
 * @param {string} value
 * @returns {URL}
 */
function withParameter(key, value) {
  const url = new URL(location.href);
  url.searchParams.set(key, value);
  return url;
}

/** @param {URL | string} url An address of this same page. */
function visit(url) {
  history.pushState(null, "", url);
  void refresh();
}

/** @param {number} time */
function goTo(time) {
  if (location.pathname.endsWith("/job")) {
    location.assign(`./?at=${time}`);
  } else {
    visit(withParameter("at", String(time)));
  }
}

addEventListener("click", (event) => {
  const link = event.target instanceof Element ? event.target.closest("a[data-stay]") : null;
  if (link instanceof HTMLAnchorElement && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    visit(link.href);
  }
});

element("#moment", HTMLFormElement).addEventListener("submit", (event) => {
  event.preventDefault();
  goTo(new Date(moment.value).getTime() / 1000);
});

// Other pages have no map, and submit the search as a form does.
if (location.pathname.endsWith("/")) {
  let typing = 0;
  search.addEventListener("input", () => {
    history.replaceState(null, "", withParameter("q", search.value));
    clearTimeout(typing);
    typing = setTimeout(refresh, TYPING);
  });
}

addEventListener("popstate", refresh);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
setInterval(showAge, 1000);
localise(page);
startMap();
settle();
schedule(0);
