// The chat window's script tag. It gives the page `fanfoldChat` at once, and loads the rest as modules.

(() => {
  // A tag with type="module" has no `currentScript`.
  const tag = document.currentScript ?? document.querySelector('script[src*="/widget.js"]');
  const server = new URL(".", tag.src).href;
  const loading = import(`${server}web/window/main.js`)
    .then(({ mount }) => mount(server, { ...tag.dataset }))
    .catch((error) => {
      const advice = `Is ${location.origin} among \`origins\` under [server], and does this page's Content-Security-Policy allow ${server}?`;
      console.error(`fanfold: the chat window did not load. ${advice}`, error);
    });

  // A site that swaps its pages in place runs the tag again, perhaps for another customer.
  window.fanfoldChat?.remove?.();
  window.fanfoldChat = {};
  for (const name of ["open", "close", "signIn", "signOut", "remove"]) {
    window.fanfoldChat[name] = async (...given) => (await loading)?.[name](...given);
  }
})();
