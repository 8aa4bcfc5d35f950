#!/bin/sh
# Write the Compose stack's passwords and tokens to secrets/, beside this script. Those that exist are kept.
set -eu
cd "$(dirname "$0")"

# Containers read the files as several users, so it is the folder that keeps others on this machine out.
umask 022
mkdir -p secrets
chmod 700 secrets
cd secrets

for name in accession-key database-password grafana-password grpc-tokens metrics-token orthanc-password redis-password; do
  [ -s "$name" ] || openssl rand -hex 32 >"$name"
done
[ -s http-tokens ] || { openssl rand -hex 32 && echo "$(cat metrics-token) viewer Prometheus"; } >http-tokens
echo "redis://:$(cat redis-password)@redis:6379/0" >redis-url
echo "{\"RegisteredUsers\": {\"admin\": \"$(cat orthanc-password)\"}}" >orthanc-users.json
