// Java's string methods. A character is a string of length one.

function $chars(value) {
  if (typeof value === "string") return value;
  throw new TypeError(`${JSON.stringify(value) ?? null} is not a string`);
}

function $sought(what) {
  return typeof what === "number" ? String.fromCodePoint(what) : $chars(what);
}

function $pattern(source, flags, whole = false) {
  // What Java's regular expressions read differently from JavaScript's.
  const bare = $chars(source).replace(/\\[\\+*?}[\]()&]/g, "_");
  if (/\\[AEGHNPQRVXZaehpvz]|\\x\{|[*+?}]\+|\(\?[^:=!<]|\[[^\]]*(\[|&&)|\[\^?\]/.test(bare)) {
    throw new RangeError(`the regular expression ${source} is not supported`);
  }
  // Java's white space is only ASCII's, and its end of text may come before a last line break.
  const ranges = { "\\s": " \\t-\\r", "\\S": "\\0-\\b\\x0e-\\x1f!-\\uffff" };
  const same = source.replace(/\\.|\[(?:\\.|[^\]\\])*\]|[$]/g, (part) => {
    if (part[0] === "[") return part.replace(/\\./g, (escaped) => ranges[escaped] ?? escaped);
    return part === "$" ? "(?:$|(?=\\r\\n?$)|(?<!\\r)(?=\\n$))" : part in ranges ? `[${ranges[part]}]` : part;
  });
  return new RegExp(whole ? `^(?:${same})$` : same, flags);
}

// @method matches -> boolean
function $matches(text, pattern) {
  return $pattern(pattern, "", true).test($chars(text));
}

// @method split -> List
function $split(text, pattern, limit = 0) {
  const parts = [];
  let start = 0;
  for (const found of $chars(text).matchAll($pattern(pattern, "g"))) {
    if (limit > 0 && parts.length === limit - 1) break;
    if (found.index + found[0].length === 0) continue;
    parts.push(text.slice(start, found.index));
    start = found.index + found[0].length;
  }
  parts.push(text.slice(start));
  while (limit === 0 && text && parts.at(-1) === "") parts.pop();
  return Object.assign(parts, { fixed: true });
}

// @method replace
function $replace(owner, old, fresh) {
  if (typeof owner === "string") return owner.replaceAll($toString(old), () => $toString(fresh));
  return $containsKey(owner, old) ? $put(owner, old, fresh) : undefined;
}

function $substitute(text, pattern, replacement) {
  return $chars(text).replace(pattern, (...found) => {
    const groups = found.slice(0, found.findIndex((part) => typeof part === "number"));
    return $chars(replacement).replace(/\\(.)|\$(\d?)(\d?)/g, (all, plain, first, second) => {
      if (plain) return plain;
      if (!(first in groups)) throw new RangeError(`in ${replacement}, ${all} is not the number of a group`);
      return first + second in groups ? groups[first + second] ?? "" : (groups[first] ?? "") + second;
    });
  });
}

// @method replaceAll -> String
function $replaceAll(text, pattern, replacement) {
  return $substitute(text, $pattern(pattern, "g"), replacement);
}

// @method replaceFirst -> String
function $replaceFirst(text, pattern, replacement) {
  return $substitute(text, $pattern(pattern, ""), replacement);
}

// @method substring -> String
function $substring(text, start, end = text.length) {
  const last = $position(end, $chars(text).length + 1);
  return text.slice($position(start, last + 1), last);
}

// @method charAt
function $charAt(text, index) {
  return text[$position(index, $chars(text).length)];
}

// @method codePointAt -> int
function $codePointAt(text, index) {
  return text.codePointAt($position(index, $chars(text).length));
}

// @method toCharArray
function $toCharArray(text) {
  return $chars(text).split("");
}

// @method startsWith -> boolean
function $startsWith(text, start, offset = 0) {
  return offset >= 0 && $chars(text).startsWith($toString(start), offset);
}

// @method endsWith -> boolean
function $endsWith(text, end) {
  return $chars(text).endsWith($toString(end));
}

// @method toUpperCase -> String
function $toUpperCase(text) {
  return $chars(text).toUpperCase();
}

// @method toLowerCase -> String
function $toLowerCase(text) {
  return $chars(text).toLowerCase();
}

// @method equalsIgnoreCase -> boolean
function $equalsIgnoreCase(text, other) {
  return $chars(text).toLowerCase() === $string(other)?.toLowerCase();
}

// @method trim -> String
function $trim(text) {
  return $chars(text).replace(/^[\0- ]+|[\0- ]+$/g, "");
}

// @method isBlank -> boolean
function $isWhitespace(text) {
  return !$chars(text).trim();
}

// @method repeat -> String
function $repeat(text, times) {
  return $chars(text).repeat(times);
}

// @function padStart -> String
function $padStart(text, length, filler) {
  return $toString(text).padStart(length, $toString(filler)[0]);
}

// @function padEnd -> String
function $padEnd(text, length, filler) {
  return $toString(text).padEnd(length, $toString(filler)[0]);
}

// @function String.format -> String
function $format(template, ...values) {
  return $chars(template).replace(/%([-0]?)(\d*)(?:\.(\d+))?(.?)/g, (all, flag, width, places, kind) => {
    if (kind === "%" || kind === "n") return kind === "n" ? "\n" : "%";
    if (!values.length) throw new RangeError(`no value for ${all}`);
    const value = values.shift();
    const fill = (text) => {
      if (flag !== "0") return flag ? text.padEnd(width) : text.padStart(width);
      return text[0] === "-" ? "-" + text.slice(1).padStart(width - 1, "0") : text.padStart(width, "0");
    };
    if (kind === "s") return fill($text(value).slice(0, places));
    if (kind === "d" && $width(value) <= 2) return fill($text(value));
    if (kind === "f" && $width(value) > 2) {
      return fill((value < 0 ? "-" : "") + $toFixed($double(Math.abs(value)), places ?? 6).toFixed(places ?? 6));
    }
    if (/x/i.test(kind) && $width(value) === 1) {
      const hex = (value >>> 0).toString(16);
      return fill(kind === "X" ? hex.toUpperCase() : hex);
    }
    throw new RangeError(`${all} cannot format ${$text(value)}`);
  });
}

// @function encodeURI -> String
function $encodeURI(text) {
  return encodeURI($chars(text));
}

// @function decodeURI -> String
function $decodeURI(text) {
  return decodeURIComponent($chars(text));
}
