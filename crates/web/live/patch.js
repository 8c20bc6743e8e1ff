// Makes the page like a newer copy of it, and touches only what differs. So focus, selection and
// typed text survive. Elements with an id are followed as they move, and `data-keep` marks those
// that belong to a script.

/**
 * Whether the reader has selected a part of this node.
 * @param {Node} node
 * @returns {boolean}
 */
function isSelected(node) {
  const selection = getSelection();
  return selection !== null && !selection.isCollapsed && selection.containsNode(node, true);
}

/**
 * Whether moving this node would cost the reader their focus or selection.
 * @param {Node} node
 * @returns {boolean}
 */
function isInUse(node) {
  return node.contains(document.activeElement) || isSelected(node);
}

/**
 * @param {Node} node
 * @returns {string}
 */
function idOf(node) {
  return node instanceof Element ? node.id : "";
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function patchAttributes(old, fresh) {
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) {
      old.setAttribute(name, value);
    }
  }
  for (const name of old.getAttributeNames()) {
    // The server sets no style on an element that a script moves or scales.
    if (!fresh.hasAttribute(name) && !(name === "style" && old.id)) {
      old.removeAttribute(name);
    }
  }
}

/**
 * Pairs each child of the newer element with the old child that it stands for, or with itself.
 * @param {Element} old
 * @param {Element} fresh
 * @returns {[ChildNode, ChildNode][]}
 */
function pairChildren(old, fresh) {
  const children = [...old.childNodes];
  const byId = new Map(children.filter(idOf).map((node) => [idOf(node), node]));
  const others = children.filter((node) => !idOf(node)).reverse();
  return [...fresh.childNodes].map((node) => {
    const id = idOf(node);
    const known = id ? byId.get(id) : others.pop();
    byId.delete(id);
    return [known?.nodeName === node.nodeName ? known : node, node];
  });
}

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function patchChildren(old, fresh) {
  const pairs = pairChildren(old, fresh);
  const kept = new Set(pairs.map(([node]) => node));
  for (const node of [...old.childNodes]) {
    if (!kept.has(node)) {
      node.remove();
    }
  }
  let next = old.firstChild;
  for (const [node, model] of pairs) {
    if (node !== next && node.parentNode === old && isInUse(node)) {
      // It stays where it is. Those before it are put back when their turn comes.
      while (next !== null && next !== node) {
        const passed = next;
        next = passed.nextSibling;
        passed.remove();
      }
    }
    if (node === next) {
      next = node.nextSibling;
    } else {
      old.insertBefore(node, next);
    }
    if (node !== model) {
      patch(node, model);
    }
  }
}

/**
 * @param {Node} old
 * @param {Node} fresh A node of the same kind. It gives up the children that are new.
 */
export function patch(old, fresh) {
  if (old.isEqualNode(fresh)) {
    return;
  }
  if (old instanceof Element && fresh instanceof Element) {
    if (!old.hasAttribute("data-keep")) {
      patchAttributes(old, fresh);
      patchChildren(old, fresh);
    }
  } else if (!isSelected(old)) {
    old.nodeValue = fresh.nodeValue;
  }
}
