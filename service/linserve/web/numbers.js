// Numbers as the page writes them, and as people type them.

const NONE = "–";
const PLAIN = /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$/i;
const THOUSANDS = /^[-+]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*(?:(?!\1)[.,]\d+)?$/;

export const figure = (value) => value?.toFixed(3) ?? NONE;
export const count = (value) => value?.toLocaleString("en", { maximumFractionDigits: 2 }) ?? NONE;
export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
export const significant = (value) => String(+value.toPrecision(3));
export const span = (interval) => interval?.map(figure).join(" to ") ?? NONE;
export const seconds = (value) => (value < 1 ? `${Math.ceil(1000 * value)} ms` : `${value.toFixed(1)} s`);
export const moment = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

// Never 100% or 0% for what is only nearly so.
export function percent(share) {
  if (share == null) return NONE;
  if (share >= 0.9995) return share < 1 ? ">99.9%" : "100.0%";
  return share < 0.0005 && share > 0 ? "<0.1%" : `${(100 * share).toFixed(1)}%`;
}

// Takes either decimal mark, and refuses to guess where a comma could be one or could part thousands.
export function parseNumber(typed) {
  let text = typed.replace(/(?<=\d)[\s'’](?=\d{3})/g, "").replace("−", "-").trim();
  if (text === "") return null;
  const [isGrouped, separator] = THOUSANDS.exec(text) ?? [];
  if (isGrouped && !PLAIN.test(text)) {
    const whole = text.replaceAll(separator, "");
    if (/^[^.,]*,[^.,]*$/.test(text)) throw new Error(`Write ${whole} or ${text.replace(",", ".")}: a comma here could mean either.`);
    text = whole;
  }
  text = text.replace(",", ".");
  if (!PLAIN.test(text) || !Number.isFinite(+text)) throw new Error("This is not a number.");
  return +text;
}

export function parseCost(typed) {
  const cost = parseNumber(typed);
  if (!(cost > 0)) throw new Error("A cost must be above 0. For next to nothing, write 0.01.");
  return cost;
}
