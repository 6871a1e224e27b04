// Scores as a CSV file that is safe to open in a spreadsheet, by the rules of the server's own.
// The page writes it from the answer that it shows, since asking again would log each row twice.

const FORMULA = /^([\t\r\n]|\s*[-+=@＝＋－＠])/;
const NEGATIVE_NUMBER = /^-[0-9]+(\.[0-9]+)?$/;
const NEEDS_QUOTES = /[",;\t\r\n]/;

// Each scored row's place among the file's rows, from 1. Empty rows count, though they get no score.
export function rowNumbers({ predictions, gaps }) {
  const empty = new Set(gaps);
  let place = 0;
  return predictions.map(() => {
    while (empty.has(place)) place += 1;
    return (place += 1);
  });
}

// Rows that have no ID of their own are numbered, so that they can be told apart after sorting.
export function scoresFile(scores) {
  const { id_column, ids, classes, predictions, probabilities } = scores;
  const numbers = isNumbered(scores) && rowNumbers(scores);
  const numbersName = id_column?.toLowerCase() === "row" ? "row number" : "row";
  const names = [numbers ? numbersName : [], ids ? id_column ?? "id" : [], "prediction", classes.map((label) => `probability_${label}`)];
  const lines = [names.flat().map(cell).join(",")];
  predictions.forEach((prediction, index) => {
    // With no ID to join on, the lines must stay level with the rows that were sent.
    while (!id_column && lines.length < numbers[index]) lines.push("");
    lines.push([numbers ? numbers[index] : [], ids ? [ids[index]] : [], prediction, probabilities[index]].flat().map(cell).join(","));
  });
  const text = `${lines.join("\r\n")}\r\n`;
  // Without the byte-order mark, Excel reads anything beyond ASCII in the local code page.
  return new Blob([/[^\0-\x7f]/.test(text) ? "\ufeff" : "", text], { type: "text/csv" });
}

export const isNumbered = ({ id_column, ids }) => !id_column || ids.some((id) => id === null || id === "") || new Set(ids).size < ids.length;

function cell(value) {
  if (typeof value !== "string") return String(value ?? "");
  const text = FORMULA.test(value) && !NEGATIVE_NUMBER.test(value) ? `'${value}` : value;
  return NEEDS_QUOTES.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}
