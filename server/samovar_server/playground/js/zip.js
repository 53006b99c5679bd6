// Reads the service's own archives, whose files are stored whole, each after its header.

const FILE_HEADER = 0x04034b50;

/** The files of the zip, as [{ path, file }]. */
export async function unzip(zip) {
  const bytes = await zip.arrayBuffer();
  const view = new DataView(bytes);
  const files = [];
  for (let at = 0; view.getUint32(at, true) === FILE_HEADER; ) {
    const size = view.getUint32(at + 18, true);
    const nameLength = view.getUint16(at + 26, true);
    const start = at + 30 + nameLength + view.getUint16(at + 28, true);
    const path = new TextDecoder().decode(new Uint8Array(bytes, at + 30, nameLength));
    files.push({ path, file: zip.slice(start, start + size) });
    at = start + size;
  }
  return files;
}
