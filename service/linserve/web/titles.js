// What the page calls each of the API's options, on its control and in the server's messages.

export const TITLES = {
  target: "Column to predict",
  positive: "Class to detect",
  classes: "Classes to learn",
  kind: "Kind",
  flexible: "Shape",
  holdout: "Judge it by",
  folds: "Folds",
  threshold: "Threshold",
  cost_fp: "Cost of a false alarm",
  cost_fn: "Cost of a miss",
  min_precision: "Least precision",
  min_recall: "Least recall",
  segment_by: "Segments",
  promote: "Replace its live version",
  promote_by: "Figure to be better in",
  like: "Version to start from",
  version: "Version",

  features: "Columns to learn from",
  ignore: "Left out",
  categorical: "Category",
  numeric: "Number",
  dates: "Date",
  text: "Text",
  verbatim: "Spellings kept apart",
  id_column: "ID column",
  weights: "Row weights",
  group_by: "Keep groups together",
  order_by: "Judge in order of",

  sheet: "Sheet",
  header: "Header",
  encoding: "Encoding",
  delimiter: "Separator",
  decimal: "Decimal mark",
  na_values: "Also a blank",
  day_first: "Order in dates",

  l2: "Penalty",
  l1: "Lasso penalty",
  firth: "Firth's fit",
  shrinkage: "Shrinkage",
  priors: "Prior probabilities",
  class_weight: "Class weights",
  resample: "Resampling",
  focal_gamma: "Focal loss",
  calibration: "Calibration",
  far_values: "Far values",
  standardize: "Scale the numbers",
  splines: "Curves",
  interactions: "Pairs",
  monotone: "One-way effects",
  reference: "Reference levels",
  solver: "Solver",
  learning_rate: "Learning rate",
  epochs: "Epochs",
  batch_size: "Batch size",
  seed: "Random seed",

  source: "Files on the server",
  federated: "Federation's share",
  sites: "Sites",
  schema: "Column types",
  days: "Days to keep a prediction",
  before: "Only predictions made before",
  dialect: "Database",
  table: "Table",
};

// For the options that are chosen from a list: each value with its title. The first is the default.
export const VALUES = {
  kind: [[null, "Automatic"], ["logistic", "Logistic"], ["softmax", "Softmax"], ["lda", "LDA"]],
  flexible: [[null, "Plain: straight lines"], [true, "Flexible: curves, pairs"]],
  holdout: [[null, "Cross-validation"], ...[10, 20, 25, 30, 50].map((share) => [share / 100, `A holdout of ${share}%`])],
  promote: [["unless_broken", "Unless the new one is broken"], [true, "In any case"], ["if_better", "If the new one is clearly better"], [false, "Not yet"]],
  header: [[null, "Detect"], [true, "The first row has the names"], [false, "There are no names"]],
  encoding: [
    [null, "Detect"], ["utf-8", "UTF-8"], ["utf-16-le", "UTF-16"], ["utf-16-be", "UTF-16, big-endian"],
    ["windows-1252", "Western European"], ["windows-1250", "Central European"], ["windows-1251", "Cyrillic"],
    ["windows-1253", "Greek"], ["windows-1254", "Turkish"], ["windows-1255", "Hebrew"], ["windows-1256", "Arabic"],
    ["windows-1257", "Baltic"], ["cp874", "Thai"], ["gb18030", "Simplified Chinese"], ["big5", "Traditional Chinese"],
    ["cp932", "Japanese"], ["cp949", "Korean"], ["mac-roman", "Old Macintosh"],
  ],
  delimiter: [[null, "Detect"], ["comma", "Comma"], ["semicolon", "Semicolon"], ["tab", "Tab"], ["pipe", "Pipe"], ["space", "Space"]],
  decimal: [[null, "Detect"], [".", "Point"], [",", "Comma"]],
  day_first: [[null, "Detect"], [true, "Day first"], [false, "Month first"]],
  firth: [[null, "No"], [true, "Yes, for intervals"]],
  class_weight: [[null, "None"], ["balanced", "Balanced"]],
  calibration: [[null, "None"], ["platt", "Platt"], ["isotonic", "Isotonic"]],
  far_values: [[null, "Treat codes and slips"], ["keep", "Learn them as they are"]],
  dialect: [[null, "PostgreSQL"], ["sqlite", "SQLite"], ["duckdb", "DuckDB"], ["mysql", "MySQL"], ["bigquery", "BigQuery"], ["snowflake", "Snowflake"]],
};

export const titleOf = (option) => (Object.hasOwn(TITLES, option) ? TITLES[option] : option.replaceAll("_", " "));

export const valueTitle = (option, value) => VALUES[option]?.find(([own]) => String(own) === String(value))?.[1];

// Any option's value, in words.
export function described(value) {
  if (Array.isArray(value)) return value.map((one) => (Array.isArray(one) ? one.join(" × ") : described(one))).join(", ");
  if (typeof value === "object") return Object.entries(value).map(([key, one]) => `${key} ${one}`).join(", ");
  return typeof value === "boolean" ? (value ? "yes" : "no") : String(value);
}
