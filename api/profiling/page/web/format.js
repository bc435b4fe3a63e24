// Numbers as text.

export const percent = (share) => `${Math.round(100 * share)}%`;
export const micros = (time) => `${time.toFixed(time < 1 ? 3 : 2)} µs`;
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export function stretch(start, length) {
  return `${start.toFixed(3)} to ${(start + length).toFixed(3)} µs, for ${micros(length)}`;
}

/** The largest entries of an object, as shares of their sum. */
export function largestShares(times, count) {
  const entries = Object.entries(times).sort((a, b) => b[1] - a[1]);
  const sum = entries.reduce((total, [, time]) => total + time, 0);
  const shown = entries.slice(0, count).filter(([, time]) => time >= 0.005 * sum);
  return shown.map(([name, time]) => `${name} ${percent(time / sum)}`).join(", ");
}
