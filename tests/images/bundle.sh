#!/usr/bin/env bash
# usage: bundle.sh ARCH NAME[=DIRECTORY]...
# Prints an archive of container images, as `docker save` does. Each is busybox, which waits until it is stopped and
# so also serves as sandbox, with the directory's files on top.
set -euo pipefail

add_layer() { tar --create --file layer.tar --directory "$1" . && umoci raw add-layer --image "$image" layer.tar; }

cd "$(mktemp -d)"
install -D /bin/busybox root/bin/busybox
for applet in sh sleep cat; do ln -s busybox "root/bin/$applet"; done
umoci init --layout layout
for argument in "${@:2}"; do
  image=layout:${argument%=*}
  umoci new --image "$image"
  add_layer root
  [[ $argument != *=* ]] || add_layer "${argument#*=}"
  umoci config --image "$image" --architecture "$1" --config.env PATH=/bin \
    --config.cmd sh --config.cmd -c --config.cmd 'trap "exit 0" TERM INT; sleep 2147483647 & wait'
done

cd layout
python3 >manifest.json <<'PYTHON'
import json
path = lambda blob: "blobs/" + blob["digest"].replace(":", "/")
def entry(image):
    manifest = json.load(open(path(image)))
    tags = [image["annotations"]["org.opencontainers.image.ref.name"]]
    return {"RepoTags": tags, "Config": path(manifest["config"]), "Layers": list(map(path, manifest["layers"]))}
print(json.dumps(list(map(entry, json.load(open("index.json"))["manifests"]))))
PYTHON
tar --create -- *
