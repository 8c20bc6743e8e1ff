// Zooms and moves the map. Its sheet is scaled by a style, which patching leaves alone.

const MOST_ZOOM = 40;
/** A switch shows its name once it is this many pixels wide. */
const NAMED_FROM = 34;
/** A press that moves this many pixels is a drag, and no click. */
const DRAG = 4;

/** The sheet's scale, and its offset in the units of the map. */
const view = { scale: 1, x: 0, y: 0 };

/** @returns {SVGSVGElement | null} */
function theMap() {
  return document.querySelector("svg#map");
}

/** Applies the view, and keeps the sheet within its frame. */
export function drawMap() {
  const map = theMap();
  const sheet = document.getElementById("sheet");
  if (!map || !sheet) {
    return;
  }
  const { width, height } = map.viewBox.baseVal;
  view.x = Math.min(0, Math.max(view.x, width * (1 - view.scale)));
  view.y = Math.min(0, Math.max(view.y, height * (1 - view.scale)));
  const pixels = (view.scale * map.clientWidth) / width;
  sheet.style.transform = `translate(${view.x}px, ${view.y}px) scale(${view.scale})`;
  sheet.style.setProperty("--pixel", `${1 / pixels}px`);
  const isNamed = pixels * Number(map.dataset.side) >= NAMED_FROM;
  sheet.style.setProperty("--names", isNamed ? "inline" : "none");
  // Until it is zoomed, a finger on the map scrolls the page.
  map.style.touchAction = view.scale > 1 ? "none" : "";
}

/**
 * Zooms around a point, given in the units of the map.
 * @param {number} factor
 * @param {{x: number, y: number}} point
 */
function zoom(factor, point) {
  const scale = Math.min(MOST_ZOOM, Math.max(1, view.scale * factor));
  view.x = point.x - ((point.x - view.x) * scale) / view.scale;
  view.y = point.y - ((point.y - view.y) * scale) / view.scale;
  view.scale = scale;
  drawMap();
}

/**
 * Zooms in on the first switch that a search has marked, or else on the middle.
 * @param {SVGSVGElement} map
 * @param {number} factor
 */
function zoomByButton(map, factor) {
  const { width, height } = map.viewBox.baseVal;
  const found = map.querySelector(".found rect");
  if (found instanceof SVGRectElement && factor > 1) {
    const half = found.width.baseVal.value / 2;
    view.scale = Math.min(MOST_ZOOM, view.scale * factor);
    view.x = width / 2 - view.scale * (found.x.baseVal.value + half);
    view.y = height / 2 - view.scale * (found.y.baseVal.value + half);
    drawMap();
  } else {
    zoom(factor, { x: width / 2, y: height / 2 });
  }
}

/**
 * @param {Event} event
 * @returns {SVGSVGElement | null} The map, if the event is on it.
 */
function mapUnder(event) {
  return event.target instanceof Element ? event.target.closest("svg#map") : null;
}

function followDrags() {
  /** @type {{x: number, y: number, map: SVGSVGElement} | null} */
  let grip = null;
  let hasMoved = false;
  addEventListener("pointerdown", (event) => {
    const map = mapUnder(event);
    grip = map && { x: event.clientX, y: event.clientY, map };
    hasMoved = false;
  });
  addEventListener("pointermove", (event) => {
    if (!grip || event.buttons === 0) {
      return;
    }
    const across = event.clientX - grip.x;
    const down = event.clientY - grip.y;
    hasMoved ||= Math.hypot(across, down) > DRAG;
    if (hasMoved) {
      const unit = grip.map.viewBox.baseVal.width / grip.map.clientWidth;
      view.x += unit * across;
      view.y += unit * down;
      grip = { ...grip, x: event.clientX, y: event.clientY };
      drawMap();
    }
  });
  addEventListener("click", (event) => hasMoved && mapUnder(event) && event.preventDefault());
  addEventListener("dragstart", (event) => mapUnder(event) && event.preventDefault());
}

export function startMap() {
  followDrags();
  addEventListener("resize", drawMap);
  addEventListener("click", ({ target }) => {
    const map = theMap();
    const order = target instanceof HTMLElement ? target.dataset.zoom : undefined;
    if (map && order) {
      zoomByButton(map, { in: 2, out: 0.5 }[order] ?? 0);
    }
  });
  /** @param {WheelEvent} event */
  const onWheel = (event) => {
    const toScreen = mapUnder(event)?.getScreenCTM();
    // The wheel alone scrolls the page. A pinch on a touchpad comes with Ctrl.
    if (toScreen && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(toScreen.inverse());
      zoom(Math.exp(-event.deltaY / 200), point);
    }
  };
  addEventListener("wheel", onWheel, { passive: false });
}
