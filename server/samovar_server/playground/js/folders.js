// Folders as people keep them, read by the same rules as the command line's.

const IMAGE = /\.(jpe?g|jpe|jfif|mpo|a?png|webp|avif|hei[cf]|hif|gif|bmp|tiff?|p[bgpn]m)$/i;
const CLUTTER =
  /^(\..*|__MACOSX|\$RECYCLE\.BIN|System Volume Information|@eaDir|#recycle|lost\+found)$/;

export const isClutter = (name) => CLUTTER.test(name);

/** Of [{ path, file }], the images in order. A file given by itself always stays, to be judged. */
export function imagesAmong(files) {
  const { compare } = new Intl.Collator("en", { numeric: true });
  return files
    .filter(({ path }) => {
      const [, ...inside] = path.split("/");
      return !inside.length || (IMAGE.test(path) && !inside.some(isClutter));
    })
    .sort((a, b) => compare(a.path, b.path));
}

/** Group files by class folder. The folders may be given themselves, or in one enclosing folder. */
export function byClassFolder(files) {
  const paths = files.map(({ path }) => path.normalize("NFC").split("/"));
  const depth = isEnclosed(paths) ? 1 : 0;
  const folders = new Map();
  const loose = [];
  paths.forEach((path, index) => {
    const label = path.length > depth + 1 && path[depth];
    if (label && !folders.has(label)) folders.set(label, []);
    (folders.get(label) ?? loose).push(files[index]);
  });
  return { folders, loose };
}

/** Whether a lone top folder holds the classes, rather than being the only class. */
function isEnclosed(paths) {
  const top = new Set(paths.map((path) => path[0]));
  const inner = new Set(paths.filter((path) => path.length > 2).map((path) => path[1]));
  return top.size === 1 && (inner.size > 1 || paths.every((path) => path.length > 2));
}
