// JSON values in localStorage. Where that is forbidden or full, they last as long as the page.

const memory = new Map();

function attempt(work, otherwise) {
  try {
    return work();
  } catch {
    return otherwise;
  }
}

export function load(key) {
  return attempt(() => JSON.parse(memory.get(key) ?? localStorage.getItem(key)), null);
}

export function save(key, value) {
  memory.set(key, JSON.stringify(value));
  attempt(() => {
    localStorage.setItem(key, memory.get(key));
    memory.delete(key);
  });
}

export function remove(key) {
  memory.delete(key);
  attempt(() => localStorage.removeItem(key));
}

export function keys(prefix) {
  const all = new Set([...memory.keys(), ...attempt(() => Object.keys(localStorage), [])]);
  return [...all].filter((key) => key.startsWith(prefix));
}
