// A map is a plain object, a list an array, and a set an array that is marked `unique`.

// @function isMap -> boolean
function $isMap(value) {
  return value != null && Object.getPrototypeOf(value) === Object.prototype;
}

// @function isList -> boolean
function $isList(value) {
  return Array.isArray(value) && !value.unique && !value.fixed;
}

// @function isSet -> boolean
function $isSet(value) {
  return Array.isArray(value) && value.unique === true;
}

// @function isArray -> boolean
function $isArray(value) {
  return Array.isArray(value) && value.fixed === true;
}

function $map(value) {
  if (value != null && Object.getPrototypeOf(value) === Object.prototype) return value;
  throw new TypeError(`${JSON.stringify(value) ?? null} is not a map`);
}

function $list(value) {
  if (Array.isArray(value)) return value;
  throw new TypeError(`${JSON.stringify(value) ?? null} is not a list`);
}

function $position(index, length) {
  if (index >= 0 && index < length) return Math.trunc(index);
  throw new RangeError(`index ${index} is out of bounds for length ${length}`);
}

function $key(key) {
  return typeof key === "string" ? key : JSON.stringify(key) ?? "null";
}

// @method get
function $item(owner, key) {
  if (Array.isArray(owner) || typeof owner === "string") return owner[$position(key, owner.length)] ?? undefined;
  return Object.hasOwn($map(owner), $key(key)) ? owner[$key(key)] : undefined;
}

function $setItem(owner, key, value) {
  if (Array.isArray(owner)) owner[$position(key, owner.length)] = owner.convert ? owner.convert(value) : value;
  else $put(owner, key, value);
  return value;
}

function $each(items) {
  function* unchanged(length) {
    for (let index = 0; index !== items.length; index++) {
      if (items.length !== length) throw new RangeError("a list was changed in a loop over it");
      yield items[index];
    }
  }
  if (Array.isArray(items)) return unchanged(items.length);
  if (typeof items === "string") return items.split("");
  if (Number.isInteger(items)) return Array.from({ length: items }, (unused, index) => index + 1);
  return $entrySet(items);
}

// @method size -> int
// @property size -> int
function $size(value) {
  return Array.isArray(value) ? value.length : $keys(value).length;
}

// @method length -> int
function $length(value) {
  return typeof value === "string" ? value.length : $list(value).length;
}

// @property length -> int?
function $lengthOf(value) {
  return typeof value === "string" || Array.isArray(value) ? value.length : $map(value).length;
}

// @method isEmpty -> boolean
// @property isEmpty empty -> boolean
function $isEmpty(value) {
  return typeof value === "string" ? value === "" : $size(value) === 0;
}

// @method keys -> List
// @property keys -> List
function $keys(map) {
  return Object.keys($map(map)).filter((key) => map[key] != null);
}

// @method keySet
// @property keySet
function $keySet(map) {
  return Object.assign($keys(map), { unique: true });
}

// @method values -> List
// @property values -> List
function $values(map) {
  return $keys(map).map((key) => map[key]);
}

// @method entrySet
// @property entrySet
function $entrySet(map) {
  return $keys(map).map((key) => ({ key, value: map[key], toJSON: () => ({ [key]: map[key] }) }));
}

// @method getKey
function $getKey(entry) {
  return $map(entry).key;
}

// @method getValue
function $getValue(entry) {
  return $map(entry).value;
}

// @method put
function $put(map, key, value) {
  const old = $item($map(map), key);
  if (value == null) delete map[$key(key)];
  else Object.defineProperty(map, $key(key), { value, writable: true, enumerable: true, configurable: true });
  return old;
}

// @method putAll
function $putAll(map, other) {
  for (const key of $keys(other)) $put(map, key, other[key]);
}

// @method putIfAbsent
function $putIfAbsent(map, key, value) {
  return $item($map(map), key) ?? $put(map, key, value);
}

// @method getOrDefault
function $getOrDefault(map, key, otherwise) {
  return $item($map(map), key) ?? otherwise;
}

// @method containsKey -> boolean
function $containsKey(map, key) {
  return $item($map(map), key) != null;
}

// @method containsValue -> boolean
function $containsValue(map, value) {
  return $contains($values(map), value);
}

// @method remove
function $remove(owner, what) {
  if (!Array.isArray(owner)) return $put(owner, what, undefined);
  if (!owner.unique && $width(what) === 1) return owner.splice($position(what, owner.length), 1)[0];
  const index = $indexOf(owner, what);
  return index >= 0 && owner.splice(index, 1).length > 0;
}

// @method clear
function $clear(owner) {
  if (Array.isArray(owner)) owner.length = 0;
  else for (const key of $keys(owner)) delete owner[key];
}

// @method add push
function $push(list, first, ...more) {
  if (more.length) return void $list(list).splice($position(first, list.length + 1), 0, more[0]);
  return !($list(list).unique && $contains(list, first)) && list.push(first) > 0;
}

// @method addAll -> boolean
function $addAll(list, first, ...more) {
  const before = $list(list).length;
  if (more.length) list.splice($position(first, before + 1), 0, ...$list(more[0]));
  else for (const item of [...$list(first)]) $push(list, item);
  return list.length > before;
}

// @method set
function $set(list, index, value) {
  return $list(list).splice($position(index, list.length), 1, value)[0];
}

// @method pop
function $pop(list) {
  return $list(list).pop();
}

// @method shift
function $shift(list) {
  return $list(list).splice($position(0, list.length), 1)[0];
}

// @method unshift
function $unshift(list, item) {
  $list(list).unshift(item);
}

// @method indexOf -> int
function $indexOf(owner, what, from = 0) {
  if (typeof owner === "string") return owner.indexOf($sought(what), from);
  return $list(owner).findIndex((item, index) => index >= from && $equals([item], [what]));
}

// @method lastIndexOf -> int
function $lastIndexOf(owner, what) {
  if (typeof owner === "string") return owner.lastIndexOf($sought(what));
  return $list(owner).findLastIndex((item) => $equals([item], [what]));
}

// @method contains -> boolean
function $contains(owner, what) {
  return typeof owner === "string" ? owner.includes($toString(what)) : $indexOf(owner, what) >= 0;
}

// @method containsAll -> boolean
function $containsAll(list, items) {
  return $list(items).every((item) => $contains($list(list), item));
}

function $holds(owner, what) {
  if (typeof owner === "string") return owner.includes($text(what));
  if (Array.isArray(owner)) return $contains(owner, what);
  return $isMap(owner) && $containsKey(owner, what);
}

// @method join -> String
function $join(list, separator = ",") {
  const text = $list(list).map((item) => $toString(item)).join(separator);
  return text.replaceAll(", ", ",").replace(/[[\]]/g, "");
}

// @method concat
function $concat(owner, more) {
  return typeof owner === "string" ? owner + $toString(more) : [...$list(owner), ...$list(more)];
}

// @method slice
function $slice(owner, start = 0, end = undefined) {
  if (!Array.isArray(owner)) return Object.fromEntries($slice($keys(owner), start, end).map((key) => [key, owner[key]]));
  const from = (index) => (index < 0 ? Math.max(0, owner.length + index) : index);
  $position(from(start), Math.min(from(end ?? owner.length), owner.length) + 1);
  return owner.slice(start, end);
}

// @method splice
function $splice(list, start, count = Infinity, ...items) {
  return $list(list).splice(start, count, ...items);
}

// @method toSpliced
function $toSpliced(list, start, count, ...items) {
  return $list(list).toSpliced(start, count, ...items);
}

// @method with
function $with(list, index, item) {
  return $list(list).toSpliced($position(index < 0 ? index + list.length : index, list.length), 0, item);
}

// @method fill
function $fill(list, item, start = 0, end = undefined) {
  return $list(list).fill(item, start, end);
}

function $order(values, ascending) {
  const numeric = values.every((value) => /^\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?[df]?\s*$/i.test($text(value)));
  const rank = (value) => (numeric ? parseFloat(value) : $text(value));
  return (a, b) => (rank(a) < rank(b) ? -1 : rank(a) > rank(b) ? 1 : 0) * (ascending ? 1 : -1);
}

function $reorder(map, keys) {
  if (keys.some((key) => /^\d+$/.test(key))) throw new RangeError("a map with numbers as keys cannot be reordered");
  for (const key of keys) $put(map, key, $put(map, key, undefined));
}

// @method sort
function $sort(list, ascending = true) {
  $list(list).sort($order(list, ascending));
}

// @method sortByKey
function $sortByKey(map, ascending = true) {
  $reorder(map, $keys(map).sort($order($keys(map), ascending)));
}

// @method sortByValue
function $sortByValue(map, ascending = true) {
  const order = $order($values(map), ascending);
  $reorder(map, $keys(map).sort((a, b) => order(map[a], map[b])));
}

// @method reverse
function $reverse(owner) {
  if (Array.isArray(owner)) owner.reverse();
  else $reorder(owner, $keys(owner).reverse());
}

// @method clone
function $clone(owner) {
  return Array.isArray(owner) ? Object.assign([], owner) : { ...$map(owner) };
}

// @method toSorted toSortedByKey
function $toSorted(owner, ascending = true) {
  const copy = $clone(owner);
  (Array.isArray(copy) ? $sort : $sortByKey)(copy, ascending);
  return copy;
}

// @method toSortedByValue
function $toSortedByValue(map, ascending = true) {
  const copy = $clone(map);
  $sortByValue(copy, ascending);
  return copy;
}

// @method toReversed
function $toReversed(owner) {
  const copy = $clone(owner);
  $reverse(copy);
  return copy;
}

// @method toList -> List
function $toList(set) {
  return [...$list(set)];
}

// @function newSet toSet
function $toSet(items = []) {
  const set = Object.assign([], { unique: true });
  $addAll(set, items);
  return set;
}

// @function toFlatMap -> Map
function $toFlatMap(map, second = true, third = true) {
  const excluded = Array.isArray(second) ? second : [];
  const withPath = Array.isArray(second) ? third : second;
  const flat = {};
  const visit = (value, path) => {
    if (Array.isArray(value)) return value.forEach((item, index) => visit(item, path + "." + index));
    if (!$isMap(value)) return $put(flat, withPath ? path : path.match(/[^.]*(\.\d+)?$/)[0], value);
    for (const key of $keys(value)) {
      if (!excluded.includes(key)) visit(value[key], path ? path + "." + key : key);
    }
  };
  visit($map(map), "");
  return flat;
}
