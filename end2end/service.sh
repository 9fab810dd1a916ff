#!/bin/bash
# Run as root inside the machine that scripts/test-service boots.
exec >/opt/service.log 2>&1
set -euo pipefail
trap 'echo "Line $LINENO failed: $BASH_COMMAND"; journalctl --no-pager -u nixie' ERR

aws=http://127.0.0.1:4566 nixie=http://127.0.0.1:7878
patient() { curl --silent --show-error --fail --retry 20 --retry-delay 1 --retry-all-errors "$@"; }
says() { grep --fixed-strings "$1" >/dev/null; }

/opt/nixie-sandbox 4566 &
patient $aws/_sandbox/dead-letters --json '{"queue":"orders","dlq":"orders-dlq","count":60}'
printf '%s\n' AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test AWS_REGION=eu-west-1 AWS_ENDPOINT_URL=$aws \
  AWS_EC2_METADATA_DISABLED=true >/opt/environment

dpkg --install /opt/nixie.deb
cat /opt/environment >/etc/nixie/environment
sed -i 's/^# \(server.listen\|sign_in.tokens\)/\1/' /etc/nixie/nixie.toml
nixie doctor
systemctl enable --now nixie
patient $nixie/healthz

# A token made by root is in the service's store, and root leaves no file there that the service cannot use.
as_operator=(--header "Authorization: Bearer $(nixie token create on-call --role operator)")
[ "$(curl --silent --output /dev/null --write-out '%{http_code}' $nixie/api/v1/queues)" = 401 ]
patient "${as_operator[@]}" "$nixie/api/v1/jobs?confirm=true" \
  --json '{"kind":"redrive","queue":"orders-dlq","selection":"all","one_pass":true,"rate":"1"}' | says '"running"'
until nixie --json jobs | grep '"done":[1-9]' >/dev/null; do sleep 1; done

# Stopping releases what the job holds, and the command line finishes what the service began.
systemctl stop nixie
[ "$(systemctl show --property=Result --value nixie)" = success ]
nixie --json queues | grep '"name":"orders-dlq"' | says '"in_flight":0'
nixie --json jobs resume 1 --rate max --yes | says '"done":60'
[ -z "$(find /var/lib/nixie ! -user nixie)" ]

# An upgrade restarts it, and even a purge keeps the store.
systemctl start nixie
dpkg --install /opt/nixie.deb
patient "${as_operator[@]}" $nixie/api/v1/jobs/1 | says '"done":60'
dpkg --purge nixie
[ "$(systemctl is-active nixie || true)" = inactive ]
[ -s /var/lib/nixie/nixie.db ]
printf '\nThe service works.\n'
