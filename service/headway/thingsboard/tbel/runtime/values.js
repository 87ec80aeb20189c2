// Comparing, testing and showing values of any kind. Null is `undefined`.

function $boolean(value) {
  if (typeof value === "boolean") return value;
  throw new TypeError(`a condition is ${JSON.stringify(value) ?? null}, not true or false`);
}

function $compare(a, b) {
  if (typeof a === "number" && typeof b === "number") return a === b ? 0 : a - b;
  if (a == null || b == null) return NaN;
  if (typeof a === "string" && typeof b === "string") return a < b ? -1 : a > b ? 1 : 0;
  if (typeof a === "boolean" || typeof b === "boolean") {
    const truth = (x) => (typeof x === "string" ? !/^(false|no|off|0|)$/i.test(x) : x > 0);
    return truth(a) - truth(b);
  }
  if ($isNumeric(a) && $isNumeric(b)) return +a === +b ? 0 : a - b;
  if (typeof a === "object" && !(a instanceof Number)) return NaN;
  throw new TypeError(`${JSON.stringify(a)} and ${JSON.stringify(b)} cannot be compared`);
}

function $equal(a, b) {
  if (a === b || a == null || b == null) return a == b;
  if (typeof a === typeof b && typeof a !== "object") return false;
  if (typeof a === "boolean" || typeof b === "boolean" || ($isNumeric(a) && $isNumeric(b))) {
    return $compare(a, b) === 0;
  }
  return typeof a === "object" && $equals(a, b);
}

// @method equals -> boolean
function $equals(a, b) {
  const same = (x, y) => {
    if (x == null || y == null) return x == y;
    if (typeof x !== "object" && typeof y !== "object") return x === y;
    if ($width(x) >= 0 || $width(y) >= 0) return $width(x) === $width(y) && +x === +y;
    if (x instanceof Date || Object.getPrototypeOf(x) !== Object.getPrototypeOf(y)) return x === y;
    if (x.length !== y.length && Array.isArray(x)) return false;
    if (Array.isArray(x) && x.unique) return y.unique === true && x.every((u) => y.some((v) => same(u, v)));
    return Object.keys({ ...x, ...y }).every((key) => same(x[key], y[key]));
  };
  if (a == null) throw new TypeError("null has no method equals");
  return same(a, b);
}

function $caseOf(value, labels) {
  return labels.find((label) => $equal(value, label));
}

function $isBlank(value) {
  if (value == null || value === false) return true;
  return Array.isArray(value) ? !value.length : $isNumeric(value) ? +value === 0 : !$text(value).trim();
}

function $isA(value, type) {
  if (type === "String" || type === "Boolean") return typeof value === type.toLowerCase();
  if (type === "Number") return $width(value) >= 0;
  return ["Byte", "Integer", "Long", "Float", "Double"][$width(value)] === type;
}

// @function String.valueOf -> String
function $text(value) {
  if (typeof value === "string") return value;
  if (value == null) return "null";
  if ($width(value) > 2) return $decimalText(value);
  if ($width(value) >= 0 || typeof value === "boolean") return JSON.stringify(value);
  if (Array.isArray(value)) return "[" + value.map((item) => $text(item)).join(", ") + "]";
  if (value instanceof Date) return value.toJSON();
  if (typeof value.toJSON === "function") return $text(value.key) + "=" + $text(value.value);
  const present = Object.keys(value).filter((key) => value[key] != null);
  return "{" + present.map((key) => key + "=" + $text(value[key])).join(", ") + "}";
}

// @function new String -> String?
function $string(value) {
  return value == null ? undefined : $text(value);
}

// @method toString -> String
function $toString(value) {
  if (value == null) throw new TypeError("null has no method toString");
  return $text(value);
}

function $unlessNull(value, then) {
  return value == null ? undefined : then(value);
}

function $dropNulls(value) {
  if (typeof value !== "object") return value;
  for (const key in value) {
    const item = value[key];
    if (item === null) Array.isArray(value) ? (value[key] = undefined) : delete value[key];
    else if (typeof item === "object") $dropNulls(item);
  }
  return value ?? undefined;
}

// @function JSON.stringify -> String
function $stringify(value) {
  const text = JSON.stringify(value) ?? "null";
  // Java writes a very large or small decimal with an exponent.
  if (!/\d{8}\.|0\.000|\de[-+]/.test(text)) return text;
  return text.replace(/"(?:[^"\\]|\\.)*"|[-\d][-+.\deE]*/g, (part) =>
    part[0] !== '"' && /[.e]/.test(part) ? $decimalText(+part) : part);
}

// @function JSON.parse
function $parse(text) {
  if (text == null) return undefined;
  return $dropNulls(JSON.parse($text(text), (key, value, { source }) => {
    if (typeof value !== "number") return value;
    if (/[.e]/i.test(source)) return $double(value);
    if (Number.isSafeInteger(value)) return value;
    return Object.assign(new Number(value), { toJSON: () => JSON.rawJSON(source) });
  }));
}

// @function raiseError
function $raiseError(message) {
  throw new Error(message);
}
