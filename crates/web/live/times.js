// Times in the reader's zone. All are in seconds since 1970.

/**
 * The form of a `datetime-local` input, such as 2026-03-01T14:00:00.
 * @param {number} time
 * @returns {string}
 */
export function localIso(time) {
  const offset = new Date(1000 * time).getTimezoneOffset();
  return new Date(1000 * (time - 60 * offset)).toISOString().slice(0, 19);
}

/**
 * The time of day, with the date unless that is today's.
 * @param {number} time
 * @returns {string}
 */
export function clockText(time) {
  const [date, clock] = localIso(time).split("T");
  return localIso(Date.now() / 1000).startsWith(date) ? clock : `${date} ${clock}`;
}

/**
 * @param {number} seconds
 * @returns {string}
 */
export function ageText(seconds) {
  if (seconds < 120) {
    return `${Math.max(0, Math.round(seconds))} s`;
  }
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

/**
 * Rewrites the times that the server gives in UTC.
 * @param {Element} root
 */
export function localise(root) {
  for (const element of root.querySelectorAll("time")) {
    element.title = element.textContent ?? "";
    element.textContent = clockText(Number(element.dataset.at));
  }
}
