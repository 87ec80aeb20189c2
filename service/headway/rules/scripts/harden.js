// Freezes everything that a script can reach, so that no call leaves anything for the next.
(() => {
  "use strict";
  const { defineProperty, freeze, getOwnPropertyDescriptor, getPrototypeOf } = Object;

  // These work only after a call has returned, or between threads.
  for (const name of ["Promise", "queueMicrotask", "WeakRef", "FinalizationRegistry",
    "AsyncDisposableStack", "SharedArrayBuffer", "Atomics", "performance"]) {
    delete globalThis[name];
  }
  // These setters keep their value inside the engine, where freezing does not reach.
  for (const name of ["prepareStackTrace", "stackTraceLimit"]) {
    defineProperty(Error, name, { value: Error[name] });
  }

  // A frozen property also forbids assigning that name on objects that inherit it.
  const allowOverride = (prototype, name) => {
    const value = getOwnPropertyDescriptor(prototype, name)?.value;
    if (value === undefined) return;
    reached.add(value);
    defineProperty(prototype, name, {
      get: () => value,
      set(own) {
        if (Object(this) !== this) return;
        Reflect.defineProperty(this, name,
          { value: own, writable: true, enumerable: true, configurable: true });
      },
    });
  };

  // Prototypes that no global leads to.
  const iterator = () => [].values();
  const reached = new Set([
    globalThis,
    ...[
      function* () {}, async function () {}, async function* () {}, (async () => {})(),
      iterator(), ""[Symbol.iterator](), new Map().keys(), new Set().keys(), "".matchAll(/x/g),
      iterator().drop(0), Iterator.from({ next() {} }),
      Iterator.concat?.() ?? {}, Iterator.zip?.([]) ?? {},
    ].map(getPrototypeOf),
  ]);

  for (const name of Object.getOwnPropertyNames(Object.prototype)) {
    allowOverride(Object.prototype, name);
  }
  for (const name of Object.getOwnPropertyNames(globalThis)) {
    const prototype = getOwnPropertyDescriptor(globalThis, name).value?.prototype;
    if (!prototype) continue;
    const own = name.endsWith("Error") ? ["name", "message", "constructor"] : [];
    for (const key of ["toString", "valueOf", "toJSON", ...own]) allowOverride(prototype, key);
  }

  for (const object of reached) {
    if (Object(object) !== object) continue;
    freeze(object);
    reached.add(getPrototypeOf(object));
    for (const key of Reflect.ownKeys(object)) {
      const { value, get, set } = getOwnPropertyDescriptor(object, key);
      if (get || set) reached.add(get).add(set);
      else reached.add(value);
    }
  }
})();
