# Sourced, with SOURCE and BUILD set, before the warden starts a case or a benchmark.

export SOURCE BUILD
export SHARED="$SOURCE/../shared"
export PATH="$BUILD/tools:$BUILD/tests:$SOURCE/tests/programs:$PATH:/usr/sbin:/sbin"
PATH=$PATH:${XDG_CACHE_HOME:-$HOME/.cache}/sbxfs/conda/bin
export LC_ALL=C.UTF-8

# Nothing of the user's own may point a test at a real mount, account or server.
unset SBXFS_MOUNT KUBECONFIG SSH_AUTH_SOCK
unset http_proxy https_proxy all_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY
for variable in $(env | grep -oE '^(BL|BOXLITE|CONTAINER|DAYTONA|DOCKER|E2B|KUBERNETES|OPENSHELL|VERCEL)_[A-Z_]+'); do
    unset "$variable"
done
