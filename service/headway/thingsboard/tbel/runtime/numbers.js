// Java's kinds of number. A plain number is an Integer if it fits, a Long if it is whole, and else
// a Double. Any other, such as the Double 3.0, is a Number object that knows its `width`:
// 0 for Byte, 1 for Integer, 2 for Long, 3 for Float, 4 for Double.

function $width(n) {
  if (typeof n === "number") return (n | 0) === n ? 1 : n % 1 === 0 && Math.abs(n) < 2 ** 63 ? 2 : 4;
  return n instanceof Number ? n.width ?? $width(+n) : undefined;
}

function $int(n) {
  return n > 2147483647 ? 2147483647 : n < -2147483648 ? -2147483648 : n | 0;
}

function $byte(n) {
  return Object.assign(new Number((n << 24) >> 24), { width: 0 });
}

function $long(n) {
  const whole = Math.trunc(n) || 0;
  if (!Number.isSafeInteger(whole)) throw new RangeError("a whole number is beyond 2^53");
  return (whole | 0) === whole ? Object.assign(new Number(whole), { width: 2 }) : whole;
}

function $float(n) {
  return Object.assign(new Number(Math.fround(n)), { width: 3, toJSON: $decimalJson });
}

function $double(n) {
  return n % 1 ? +n : Object.assign(new Number(n), { width: 4, toJSON: $decimalJson });
}

function $decimalJson() {
  return Number.isFinite(+this) ? JSON.rawJSON($decimalText(this)) : String(+this);
}

function $decimalText(n) {
  const shortest = (digits) => {
    const near = +n.toPrecision(digits);
    return Math.fround(near) === +n ? near : shortest(digits + 1);
  };
  if (!Number.isFinite(+n)) return String(+n);
  if (+n === 0) return 1 / n < 0 ? "-0.0" : "0.0";
  // Of a large float, Java 17 drops only the digits that are below its last bit.
  const size = Math.floor(Math.log2(Math.abs(n)));
  const dropped = Math.max(0, Math.floor((size - 25) * Math.log10(2)));
  const large = () => +n.toPrecision(Math.abs(n).toFixed(0).length - dropped);
  const value = n.width !== 3 ? +n : size > 23 && size < 63 ? large() : shortest(1);
  const plain = Math.abs(value) >= 1e-3 && Math.abs(value) < 1e7;
  const parts = (plain ? String(value) : value.toExponential()).split(/e\+?/);
  return parts[0] + (parts[0].includes(".") ? "" : ".0") + (plain ? "" : "E" + parts[1]);
}

function $isNumeric(value) {
  if (typeof value === "string") return /^-?(\d+\.?\d*|\.\d+)$/.test(value);
  return typeof value === "number" || value instanceof Number;
}

function $numberIn(value) {
  if (typeof value === "number" || $isNumeric(value)) return +value;
  throw new TypeError(`${JSON.stringify(value) ?? null} is not a number`);
}

function $numeric(value) {
  $numberIn(value);
  return value;
}

function $takenFor(n, width) {
  return width < 2 && $width(n) === 2 ? n | 0 : $typed($numberIn(n), width);
}

function $typed(n, width) {
  return [$int, $int, $long, $float, $double][width](n);
}

function $result(n, a, b) {
  if (typeof a === "number" && typeof b === "number") {
    if ((a | 0) === a && (b | 0) === b ? (n | 0) === n : n % 1 && (a % 1 || b % 1)) return n || 0;
  }
  if (!$isNumeric(a) || !$isNumeric(b)) return undefined;
  const left = $width(a) ?? -1;
  const right = $width(b) ?? -1;
  const width = Math.max(left, right);
  if (left === right && (width === 0 || width === 1)) return (n | 0) === n ? n | 0 : $long(n);
  return width === 4 || width < 0 ? $double(n) : width === 3 ? $float(n) : width === 2 ? $long(n) : $int(n);
}

function $add(a, b) {
  if (typeof a === "number" && typeof b === "number" && (a + b) % 1) return a + b;
  if ($width(a) >= 0 && $width(b) >= 0) return $result(a + b, a, b);
  return Array.isArray(a) ? a.concat(Array.isArray(b) ? b : [b]) : $text(a) + $text(b);
}

function $subtract(a, b) {
  return $result(a - b, a, b);
}

function $multiply(a, b) {
  return $result(a * b, a, b);
}

function $divide(a, b) {
  return $width(a) >= 0 && $width(a) === $width(b) ? $double(a / b) : $result(a / b, a, b);
}

function $divideWhole(a, b) {
  const whole = $width(a) <= 2 && $width(b) <= 2;
  if (whole && +b === 0) throw new RangeError("division by zero");
  return whole ? $result(Math.trunc(a / b), a, b) : $result(a / b, a, b);
}

function $remainder(a, b) {
  if (+b === 0 && $width(a) <= 2 && $width(a) === $width(b)) throw new RangeError("division by zero");
  return $result(a % b, a, b);
}

function $power(a, b) {
  if ($width(a) !== 1 || $width(b) !== 1) return $result(a ** b, a, b);
  return a ** b > 2147483647 ? $double(a ** b) : $int(a ** b);
}

// TBEL converts an operand to the type that its compiler assumed, even where that was wrong.
function $assumed(a, typeA, b, typeB) {
  const names = ["Byte", "Integer", "Long", "Float", "Double"];
  const types = [typeA || names[$width(a)], typeB || names[$width(b)]];
  const widths = types.map((type) => names.findIndex((name) => name.toLowerCase().startsWith(type?.toLowerCase())));
  const width = Math.max(...widths);
  return { alike: types[0] === types[1], width, convert: (n) => $takenFor(n, width) };
}

function $computeAs(operation, a, typeA, b, typeB) {
  const texts = typeof a === "string" || typeof b === "string";
  const numeric = $isNumeric(a) && $isNumeric(b);
  if (operation.name.endsWith("add") ? texts || !numeric : texts && !numeric) return operation(a, b);
  if ((a == null && !typeA) || b == null) return undefined;
  const integers = typeA === "Integer" && typeB === "Integer";
  if (integers && !operation.name.endsWith("remainder") && ($width(a) !== 1 || $width(b) !== 1)) {
    throw new TypeError(`TBEL takes both ${$text(a)} and ${$text(b)} for integers here`);
  }
  const known = $assumed(a, typeA, b, typeB);
  const exact = (x, y) => operation($double($numberIn(x)), $double($numberIn(y)));
  if (!known.alike) return $typed(exact(a, b), known.width);
  if (!operation.name.endsWith("divide")) return operation(known.convert(a), known.convert(b));
  return integers ? $divideWhole(a, b) : exact(a, known.width < 2 ? known.convert(b) : b);
}

function $testAs(test, a, typeA, b, typeB) {
  if ($width(a) === undefined || $width(b) === undefined) return test(a, b);
  const known = $assumed(a, typeA, b, typeB);
  return known.alike ? test(known.convert(a), known.convert(b)) : test(a, b);
}

function $negate(n) {
  if ($width(n) === undefined) throw new TypeError("only a number has a negative");
  return $typed(-n, $width(n));
}

function $bits(a, sign, b) {
  if (!($width(a) <= 2 && $width(b) <= 2)) throw new TypeError(`${sign} needs whole numbers`);
  if (!Number.isSafeInteger(+a) || !Number.isSafeInteger(+b)) throw new RangeError("a whole number is beyond 2^53");
  if (sign === "&" || sign === "|" || sign === "^") {
    const combine = (x, y) => (sign === "&" ? x & y : sign === "|" ? x | y : x ^ y);
    if ($width(a) < 2 && $width(b) < 2) return combine(a, b);
    const high = combine(Math.floor(a / 2 ** 32), Math.floor(b / 2 ** 32));
    return $long(high * 2 ** 32 + (combine(a, b) >>> 0));
  }
  if ($width(a) < 2) return sign === "<<" ? a << b : sign === ">>" ? a >> b : (a >>> b) | 0;
  const scale = 2 ** (b & 63);
  if (sign === "<<") return $long(a * scale);
  return $long(Math.floor(a / scale) + (sign === ">>>" && a < 0 && scale > 1 ? 2 ** 64 / scale : 0));
}

// @function toFixed -> double?
function $toFixed(value, places) {
  const single = $width(value) === 2 || $width(value) === 3;
  const n = single ? Math.fround(value) : $numberIn(value);
  if (!Number.isFinite(n)) throw new RangeError(`${n} cannot be rounded`);
  // Moving the point in the text rounds the decimal as it is written.
  const moved = (x, by) => {
    const parts = x.toExponential().split("e");
    return +(parts[0] + "e" + (+parts[1] + by));
  };
  const by = $int($numberIn(places));
  const rounded = Math.sign(n) * moved(Math.round(moved(Math.abs(n), by)), -by) || 0;
  return single ? $float(rounded) : $double(rounded);
}

// @function toInt -> int
function $toInt(value) {
  return (Math.sign($numberIn(value)) * Math.round(Math.abs(value))) | 0;
}

// @function isNaN Double.isNaN -> boolean
function $isNaN(value) {
  return Number.isNaN($numberIn(value));
}

// @function Math.round -> long?
function $round(n) {
  if ($width(n) === 2 || $width(n) === 3) return $int(Math.round(Math.fround(n)));
  return $long(Math.round($numberIn(n)));
}

// @function Math.abs -> same?
function $abs(n) {
  if (typeof n === "string") return Math.abs($wholeIn(n, 32));
  return $typed(Math.abs($numberIn(n)), $width(n));
}

function $extreme(pick, a, b) {
  const widths = [a, b].map((n) => $width(n) ?? 1);
  // Given a whole number and a decimal, TBEL picks Java's method for whole numbers.
  const whole = widths.filter((width) => width <= 2);
  const numbers = [a, b].map((n) => (typeof n === "string" ? $wholeIn(n, 53) : $numberIn(n)));
  return $typed(pick(...numbers), Math.max(...(whole.length ? whole : widths)));
}

function $besideFloat(method, n, other) {
  const as = $width(other) === 4 ? $double : $float;
  return method(as($numberIn(n)), as($numberIn(other)));
}

// @function Math.max -> same?
function $max(a, b) {
  return $extreme(Math.max, a, b);
}

// @function Math.min -> same?
function $min(a, b) {
  return $extreme(Math.min, a, b);
}

// @function Math.signum -> double?
function $signum(n) {
  return $double(Math.sign($numberIn(n)));
}

// @function Math.pow -> double?
function $pow(base, exponent) {
  return $double($numberIn(base) ** $numberIn(exponent));
}

// @function Math.atan2 -> double?
function $atan2(y, x) {
  return $double(Math.atan2($numberIn(y), $numberIn(x)));
}

// @function Math.hypot -> double?
function $hypot(x, y) {
  return $double(Math.hypot($numberIn(x), $numberIn(y)));
}

// @function Math.random -> double?
function $random() {
  return Math.random();
}

// @function Math.toRadians -> double?
function $toRadians(degrees) {
  return $double($numberIn(degrees) * (Math.PI / 180));
}

// @function Math.toDegrees -> double?
function $toDegrees(radians) {
  return $double($numberIn(radians) * (180 / Math.PI));
}

// @method intValue -> int
function $intValue(n) {
  return $width(n) <= 2 ? n | 0 : $int($numberIn(n));
}

// @method longValue -> long?
function $longValue(n) {
  return $long($numberIn(n));
}

// @method doubleValue -> double?
// @function Double.parseDouble Double.valueOf -> double?
function $doubleValue(value) {
  const decimal = typeof value === "string" && /^\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*$/i.test(value);
  return $double(decimal ? +value : $numberIn(value));
}

// @method floatValue -> float?
// @function Float.parseFloat Float.valueOf -> float?
function $floatValue(value) {
  return $float($doubleValue(value));
}
