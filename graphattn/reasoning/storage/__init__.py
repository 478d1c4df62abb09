"""Model folders, of this format and of earlier ones."""

from graphattn.storage.archive import Archive

ARCHIVE = Archive(
    noun="model",
    command="graphattn train DATA -o FOLDER",
    version=3,
    files=("model.json", "weights.safetensors", "names.json"),
    needs_own_folder=True,
)
