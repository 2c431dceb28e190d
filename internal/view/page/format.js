// Writes numbers and times for people.

/**
 * @param {number} n
 * @param {string} noun
 */
export function counted(n, noun) {
  const ending = noun.endsWith("ch") ? "es" : "s";
  return `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : ending}`;
}

/** @param {number} bytesPerSecond */
export function bitRate(bytesPerSecond) {
  const units = ["b/s", "kb/s", "Mb/s", "Gb/s", "Tb/s"];
  const bits = Number((8 * bytesPerSecond).toPrecision(3));
  const unit = Math.min(Math.floor(Math.log10(Math.max(bits, 1)) / 3), units.length - 1);
  return `${Number((bits / 1000 ** unit).toPrecision(3))} ${units[unit]}`;
}

/** @param {string} time */
export function clock(time) {
  return new Date(time).toLocaleTimeString("en", { hourCycle: "h23" });
}
