// Plots of load and errors by the time of day, with gaps where there is no data.

import { clockText } from "./times.js";

/**
 * @typedef {object} Moment
 * @property {number} time The end of the time that it stands for.
 * @property {number} samples
 * @property {number | null} busy
 * @property {number | null} waiting
 * @property {number} errors
 */

/** @type {[string, number][]} Labels, and seconds. */
const SPANS = [
  ["10 min", 600],
  ["1 h", 3600],
  ["1 day", 86400],
  ["all", Infinity],
];
const HEIGHT = 190;
/** A pause of this many times the usual pace is a gap. */
const GAP = 2.5;
/** In seconds: a plot is fetched no more often than this part of its span, nor than every 2 s. */
const REFRESH = 1 / 300;

/**
 * Columns of time, busy, waiting and errors, with a row of nulls in each gap.
 * @param {Moment[]} moments
 * @returns {[number[], ...(number | null)[][]]}
 */
function columnsOf(moments) {
  const paces = moments.slice(1).map((own, nth) => {
    return (own.time - moments[nth].time) / Math.max(own.samples, moments[nth].samples);
  });
  const usual = paces.toSorted((a, b) => a - b)[paces.length >> 1];
  /** @type {number[]} */
  const times = [];
  /** @type {(number | null)[][]} */
  const columns = [[], [], []];
  /** @type {(time: number, values: (number | null)[]) => void} */
  const add = (time, values) => {
    times.push(time);
    values.forEach((value, nth) => columns[nth].push(value));
  };
  moments.forEach(({ time, busy, waiting, errors }, nth) => {
    if (paces[nth - 1] > GAP * usual) {
      add((moments[nth - 1].time + time) / 2, [null, null, null]);
    }
    const percents = [busy, waiting].map((part) => (part === null ? null : 100 * part));
    add(time, [...percents, errors || null]);
  });
  return [times, ...columns];
}

/**
 * @param {string} name A variable of the style sheet.
 * @returns {() => string}
 */
function colour(name) {
  return () => getComputedStyle(document.body).getPropertyValue(name);
}

/**
 * @param {number} width
 * @returns {import("uplot").Options}
 */
function options(width) {
  const rule = { stroke: colour("--rule"), width: 1 };
  const axis = { stroke: colour("--muted"), grid: rule, ticks: rule };
  /** @type {import("uplot").Series.Value} */
  const percent = (_, value) => (value === null ? "?" : `${value.toFixed(0)}%`);
  const bars = uPlot.paths.bars?.({ size: [0.6, 6, 2] });
  const day = "\n{YYYY}-{MM}-{DD}";
  return {
    width,
    height: HEIGHT,
    cursor: { drag: { x: true, y: false, setScale: false } },
    scales: {
      y: { range: [0, 100] },
      // The bars keep to the lower third, and leave the curves free.
      errors: { range: (_, __, most) => [0, Math.max(4, 3 * (most ?? 0))] },
    },
    axes: [
      {
        ...axis,
        space: 70,
        // For ticks of at least so many seconds: the label, and that at a new year, month or day.
        values: [
          [86400, "{MM}-{DD}", "\n{YYYY}", null, null, null, null, null, 1],
          [60, "{HH}:{mm}", day, null, day, null, null, null, 1],
          [0.001, "{HH}:{mm}:{ss}", day, null, day, null, null, null, 1],
        ],
      },
      { ...axis, size: 52, values: (_, ticks) => ticks.map((tick) => `${tick}%`) },
      { ...axis, size: 42, scale: "errors", side: 1, grid: { show: false } },
    ],
    series: [
      { label: "time", value: (_, time) => (time === null ? "?" : clockText(time)) },
      { label: "busy", stroke: colour("--c2"), width: 2, value: percent },
      { label: "waits", stroke: colour("--c4"), width: 2, value: percent },
      {
        label: "errors",
        scale: "errors",
        stroke: colour("--c5"),
        fill: colour("--c5"),
        paths: bars,
        points: { show: false },
        value: (_, count) => count ?? 0,
      },
    ],
  };
}

/** One element of the class `chart`. */
class Chart {
  /**
   * @param {HTMLElement} element
   * @param {(time: number) => void} goTo
   */
  constructor(element, goTo) {
    this.element = element;
    this.source = new URL(element.dataset.source ?? "", location.href);
    /** A job's plot always covers its run. */
    this.isOfJob = this.source.pathname.endsWith("/job");
    this.span = SPANS[0][1];
    /** @type {[number, number] | null} What the reader has dragged over. */
    this.zoomed = null;
    this.moment = { now: 0, past: NaN };
    this.fetchedAt = -Infinity;
    this.requests = 0;
    const buttons = element.appendChild(document.createElement("p"));
    for (const [label, span] of this.isOfJob ? SPANS.slice(-1) : SPANS) {
      const button = buttons.appendChild(document.createElement("button"));
      button.textContent = label;
      button.addEventListener("click", () => this.show(span, null));
    }
    this.note = buttons.appendChild(document.createElement("span"));
    this.note.className = "muted";
    this.plot = new uPlot(options(element.clientWidth), [[], [], [], []], element);
    this.followPointer(goTo);
  }

  /** @param {(time: number) => void} goTo */
  followPointer(goTo) {
    const { plot } = this;
    plot.hooks.setSelect = [
      () => {
        const { left, width } = plot.select;
        if (width > 4) {
          this.show(this.span, [plot.posToVal(left, "x"), plot.posToVal(left + width, "x")]);
        }
        plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
      },
    ];
    plot.over.addEventListener("click", () => {
      const time = plot.data[0][plot.cursor.idx ?? -1];
      if (time !== undefined) {
        goTo(time);
      }
    });
  }

  /**
   * @param {number} span
   * @param {[number, number] | null} zoomed
   */
  show(span, zoomed) {
    this.span = span;
    this.zoomed = zoomed;
    void this.load();
  }

  /** @returns {[number, number] | null} The times to show, or none for all that is kept. */
  period() {
    if (this.zoomed || this.isOfJob || this.span === Infinity) {
      return this.zoomed;
    }
    const { now, past } = this.moment;
    const to = Number.isNaN(past) ? now : Math.min(now, past + this.span / 2);
    return [to - this.span, to];
  }

  async load() {
    const period = this.period();
    const url = new URL(this.source);
    if (period) {
      url.searchParams.set("from", String(period[0]));
      url.searchParams.set("to", String(period[1]));
    }
    this.fetchedAt = this.moment.now;
    const request = ++this.requests;
    try {
      /** @type {{history: Moment[]}} */
      const { history } = await (await fetch(url)).json();
      if (request === this.requests) {
        this.draw(history, period);
      }
    } catch {
      this.note.textContent = " The plot could not be fetched.";
    }
  }

  /**
   * @param {Moment[]} history
   * @param {[number, number] | null} period
   */
  draw(history, period) {
    const errors = history.reduce((sum, moment) => sum + moment.errors, 0);
    const hasData = history.some((moment) => moment.busy !== null || moment.errors > 0);
    this.note.textContent = hasData
      ? ` Link errors: ${errors}. Drag to zoom, or click to go to that time.`
      : " There is no data for this time.";
    this.plot.setData(columnsOf(history));
    if (period) {
      this.plot.setScale("x", { min: period[0], max: period[1] });
    }
  }

  /** @param {{now: number, past: number}} moment */
  update(moment) {
    this.moment = moment;
    const pause = Math.min(60, Math.max(2, this.span * REFRESH));
    if (!this.zoomed && moment.now - this.fetchedAt >= pause) {
      void this.load();
    }
  }
}

/** @type {Map<HTMLElement, Chart>} */
const charts = new Map();

/**
 * Starts the plots that are new, and brings the others up to date.
 * @param {{now: number, past: number}} moment `past` is NaN on a page of the present.
 * @param {(time: number) => void} goTo
 */
export function updatePlots(moment, goTo) {
  for (const [element, chart] of charts) {
    if (!element.isConnected) {
      chart.plot.destroy();
      charts.delete(element);
    }
  }
  for (const element of document.querySelectorAll("div.chart")) {
    if (element instanceof HTMLElement) {
      const chart = charts.get(element) ?? new Chart(element, goTo);
      charts.set(element, chart);
      chart.update(moment);
    }
  }
}

function fitPlots() {
  for (const { plot, element } of charts.values()) {
    plot.setSize({ width: element.clientWidth, height: HEIGHT });
  }
}

addEventListener("resize", fitPlots);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", fitPlots);
