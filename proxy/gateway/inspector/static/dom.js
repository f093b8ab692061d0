// Builds elements. Text only ever becomes text nodes, since all of it comes from models and clients.

export function element(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag || "div");
  node.classList.add(...classes);
  node.append(...shown(children));
  return node;
}

export function withProperties(node, properties) {
  return Object.assign(node, properties);
}

export function byId(id) {
  return document.getElementById(id);
}

// Replaces a node's contents only when `data` has changed, so that focus and selections stay.
export function update(node, data, render) {
  const key = JSON.stringify(data);
  if (node.shownData !== key) {
    node.shownData = key;
    node.replaceChildren(...shown([render()]));
  }
}

// Its contents are built when it is first opened.
export function fold(summary, render, open = false) {
  const node = element("details", element("summary", summary));
  const fill = () => node.children.length === 1 && node.append(element(".stack", render()));
  node.addEventListener("toggle", fill);
  if (open) fill();
  return withProperties(node, { open });
}

// Shows a long list a page at a time, and says how much is left.
export function paged(items, pageSize, noun, render) {
  const holder = element(".stack");
  const more = element("button");
  let count = 0;
  more.onclick = () => {
    more.before(...items.slice(count, count + pageSize).map(render));
    count += pageSize;
    more.textContent = `Show more (${items.length - count} ${noun} left)`;
    more.hidden = count >= items.length;
  };
  holder.append(more);
  more.onclick();
  return holder;
}

function shown(children) {
  return children.flat(Infinity).filter((child) => child);
}
