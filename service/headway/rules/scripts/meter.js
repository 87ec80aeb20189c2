// QuickJS looks at the time every 10,000 steps, and a built-in counts as one step however long it
// takes. So in the server's process the costly ones count their work first, and give up the call
// when it is too much. The script may catch that, but its result is then thrown away.
((most) => {
  "use strict";
  const meter = { work: 0, most, unmetered: { parse: JSON.parse, stringify: JSON.stringify } };
  if (most === Infinity) return meter;

  const { apply, construct } = Reflect;
  const { isArray } = Array;
  const { isView } = ArrayBuffer;
  const charge = (work) => {
    if (!((meter.work += work) <= most)) {
      meter.work = Infinity;
      throw new InternalError("too much work");
    }
  };
  // Put at the start of each catch block by source.py.
  globalThis.$caught = (error) => {
    if (error === null || error instanceof InternalError) charge(Infinity);
  };
  const amount = (value) => (typeof value === "object" && value ? Infinity : value > 0 ? +value : 0);
  const size = (value) => {
    if (typeof value === "string" || isArray(value) || isView(value)) return value.length || 0;
    return typeof value === "object" && value ? amount(value.length ?? value.size) : 0;
  };

  const count = (owner, names, cost) => {
    for (const name of names.split(" ")) {
      const native = owner[name];
      if (!native) continue;
      const counted = {
        [name](a, b) {
          charge(cost(this, a, b, arguments.length));
          return apply(native, this, arguments);
        },
      }[name];
      owner[name] = Object.defineProperty(counted, "length", { value: native.length });
    }
  };
  const receiver = (self) => size(self);
  // A plain object's "length" or "size" is only data here.
  const argument = (self, a) => (typeof a === "string" || isArray(a) || isView(a) ? size(a) : 0);
  const both = (self, a) => size(self) + argument(self, a);
  const search = (self, a) => size(self) * (1 + (size(a) >> 3));

  count(Array.prototype, "join reverse fill copyWithin shift unshift splice slice flat flatMap with"
    + " toReversed toSpliced toLocaleString forEach map filter some every reduce reduceRight",
  receiver);
  count(Array.prototype, "concat indexOf lastIndexOf includes", both);
  count(String.prototype, "toUpperCase toLowerCase toLocaleUpperCase toLocaleLowerCase normalize"
    + " localeCompare toWellFormed trim trimStart trimEnd match matchAll search", receiver);
  count(RegExp.prototype, "test", argument);
  count(String.prototype, "indexOf lastIndexOf includes split", search);
  count(String.prototype, "replace replaceAll",
    (self, a, b) => search(self, a) + size(self) * (size(b) >> 3));
  count(String.prototype, "repeat", (self, times) => size(self) * amount(times));
  count(String.prototype, "padStart padEnd", (self, length) => amount(length));
  const typed = Object.getPrototypeOf(Int8Array.prototype);
  count(typed, "join reverse fill copyWithin slice indexOf lastIndexOf includes", receiver);
  for (const owner of [Array.prototype, typed]) {
    count(owner, "sort toSorted", (self) => 8 * size(self));
  }
  count(Array, "from", (self, a) => size(a));
  count(Object, "keys values entries", argument);
  count(JSON, "parse", argument);
  count(String, "fromCharCode fromCodePoint", (self, a, b, given) => given);
  count(String.prototype, "startsWith endsWith", argument);
  count(globalThis, "parseInt parseFloat", argument);
  // Its cost shows only in its result, which the memory limit bounds.
  const { stringify } = JSON;
  JSON.stringify = (value, replacer, space) => {
    charge(argument(null, replacer));
    const text = stringify(value, replacer, space);
    charge(size(text));
    return text;
  };
  count(globalThis, "atob btoa escape unescape encodeURI encodeURIComponent decodeURI"
    + " decodeURIComponent", argument);

  // These bring code or numbers that source.py has not seen, or walk with no bound.
  const refuse = () => charge(Infinity);
  for (const kind of [() => {}, function* () {}, async () => {}, async function* () {}]) {
    const prototype = Object.getPrototypeOf(kind);
    const value = Object.assign(function () { refuse(); }, { prototype });
    Object.defineProperty(value, "name", { value: prototype.constructor.name });
    Object.defineProperty(prototype, "constructor", { value });
  }
  globalThis.Function = Function.prototype.constructor;
  for (const name of ["BigInt", "BigInt64Array", "BigUint64Array"]) {
    Object.defineProperty(globalThis, name, { get: refuse, configurable: true });
  }
  count(globalThis, "eval", refuse);
  count(DataView.prototype, "getBigInt64 getBigUint64", refuse);
  count(Array, "fromAsync", refuse);
  count(String, "raw", (self, a) => size(a?.raw));
  count(Iterator.prototype, "drop", (self, skipped) => amount(skipped));

  for (const name of Object.getOwnPropertyNames(globalThis)) {
    if (!/^(?!Big).+Array$|^ArrayBuffer$/.test(name)) continue;
    const native = globalThis[name];
    globalThis[name] = native.prototype.constructor = new Proxy(native, {
      construct(target, parts, derived) {
        charge(typeof parts[0] === "object" ? size(parts[0]) : amount(parts[0]) / 16);
        return construct(target, parts, derived);
      },
    });
  }
  return meter;
})
