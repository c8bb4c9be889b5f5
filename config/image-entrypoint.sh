# The container image's entry point. A config that names ./admin-token gets a random token there,
# which stays on the volume. Without one, any proxy beside the container could use the whole API.
set -eu
if [ ! -s admin-token ] && grep -qsF ./admin-token "$LINEAGE_GATEWAY_CONFIG"; then
    (umask 027 && python3 -ISc 'import secrets; print(secrets.token_hex(24))' > admin-token)
fi
exec lineage-gateway "$@"
