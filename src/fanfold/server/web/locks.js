// Locks between the tabs of one origin. A page on plain HTTP, or in a sandbox, has none.

const available = Promise.resolve(globalThis.navigator.locks?.query()).then(Boolean, () => false);

/** Await `work` while no other tab does so under this name; with no locks, at once. */
export async function exclusively(name, signal, work) {
  return (await available) ? navigator.locks.request(name, { signal }, work) : work();
}

/** Take the lock if it is free, and keep it until `signal` aborts. Returns whether it was taken. */
export async function tryLock(name, signal) {
  if (!(await available)) return false;
  return new Promise((resolve, reject) => {
    const hold = (lock) => {
      resolve(Boolean(lock));
      if (lock && !signal.aborted) return new Promise((release) => signal.addEventListener("abort", release));
    };
    navigator.locks.request(name, { ifAvailable: true }, hold).catch(reject);
  });
}
