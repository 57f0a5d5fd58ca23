#!/bin/bash
# Runs as root in the guest. Each step prints "@@ NAME", its output and "@@ exit STATUS"; the test judges them.
export PATH=/usr/local/bin:/usr/bin:/usr/sbin HOME=/root

step() {
  local output status
  output=$("${@:2}" 2>&1)
  status=$?
  printf '@@ %s at %ss\n%s\n@@ exit %s\n' "$1" "$SECONDS" "$output" "$status"
}
await() {
  local deadline=$((SECONDS + 400))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || return 1
    sleep 2
  done
}
property() { systemctl show --value --property "$2" "poolstat-$1"; }
said() { journalctl -q -o cat "_SYSTEMD_INVOCATION_ID=$(property "$1" InvocationID)" | grep -q "$2"; }
restarted() { [[ $(property "$1" NRestarts) == 1 ]] && said "$1" "$2"; }
node_json() { poolstat node guest --format json; }
has_allocation() { node_json >/tmp/node.json && grep -q '"train-1' /tmp/node.json && grep -q npu-0-0 /tmp/node.json; }
as_nobody() { setpriv --reuid nobody --regid nogroup --clear-groups env HOME=/nonexistent "$@"; }
reported_since() { node_json >/tmp/node.json && (($(grep -m1 lastReportMs /tmp/node.json | tr -dc 0-9) > $1)); }

echo '127.0.0.1 localhost' >/etc/hosts
echo '192.0.2.1 guest' >>/etc/hosts
# The guest has no network, so its own loopback device gets an address that counts as off loopback.
mkdir -p /etc/systemd/network
printf '[Match]\nName=lo\n[Network]\nAddress=192.0.2.1/32\nKeepConfiguration=yes\n' >/etc/systemd/network/lo.network
systemctl mask -q systemd-networkd-wait-online
systemctl start systemd-networkd
# The release must bring its own Node.
rm /usr/bin/node
release=$(echo /payload/poolstat-*)

mv /usr/bin/redis-server /root/hidden
step without-redis "$release/bin/poolstat-aggregator" install
mv /root/hidden /usr/bin/redis-server
step install-aggregator "$release/bin/poolstat-aggregator" install --redis-max-memory 256MiB

systemd-run -q --unit train-1 -p CPUQuota=5% -p MemoryMax=200M -p User=nobody \
  bash -c 'held=$(head -c 1000000 /dev/zero | tr "\0" x); while :; do :; done'
line=$(poolstat join --pool gpu 2>/dev/null)
step line echo "$line"
# It stands in for Huawei's tool, and notes the mount namespace of each call.
printf '#!/bin/sh\nreadlink /proc/self/ns/mnt >>/run/npu-smi.calls\ncat /etc/npu-table\n' >/usr/local/sbin/npu-smi
chmod +x /usr/local/sbin/npu-smi
install -m 644 /payload/npu-table /etc/
install -m 666 /dev/null /run/npu-smi.calls
step install-agent env "PATH=$release/bin:$PATH" bash -c "${line/sudo /} --systemd-unit 'train-*' --interval 5s"
await has_allocation
step node cat /tmp/node.json

# What the agent's sandbox lets through, tried in a unit with the same settings.
sed -e 's|^Type=.*|Type=oneshot|; /^Restart/d; s|^SyslogIdentifier=.*|StandardOutput=file:/run/probe.out|' \
  -e "s|^ExecStart=.*|ExecStart=/bin/bash /payload/probe.sh $(systemctl show --value -p MainPID train-1)|" \
  /etc/systemd/system/poolstat-agent.service >/run/systemd/system/probe.service
mknod -m 600 /dev/probe0 c 1 5 && chown nobody /dev/probe0
systemctl start probe
step sandbox cat /run/probe.out

step host-namespace readlink /proc/1/ns/mnt
step service-calls sort -u /run/npu-smi.calls
step ordinary-user as_nobody /opt/poolstat/agent/bin/poolstat-agent snapshot --format json
step limits systemctl show -p MemoryMax -p User poolstat-aggregator

# The unit and the drop-in as the first release left them.
unit=/etc/systemd/system/poolstat-agent.service
sed -i 's/^NoNewPrivileges=yes/&\nProtectSystem=full\nProtectControlGroups=yes/' $unit
printf '[Service]\nReadWritePaths="/var/lib/poolstat-agent"\n' >$unit.d/10-install.conf
systemctl daemon-reload
systemctl stop poolstat-agent
: >/run/npu-smi.calls
systemctl start poolstat-agent
step guard await said agent "none of Huawei's tools"
step guarded-calls cat /run/npu-smi.calls
step doctor poolstat-agent doctor --format json
# With another data folder it cannot ask the agent, as it cannot ask an older one.
step doctor-unasked poolstat-agent doctor --format json --data-dir /run
: >/run/npu-smi.calls
step upgrade-agent "$release/bin/poolstat-agent" install
await test -s /run/npu-smi.calls
step mended-calls sort -u /run/npu-smi.calls
printf '[Service]\nPrivateTmp=yes\n' >$unit.d/override.conf
step upgrade-with-override poolstat-agent install
rm $unit.d/override.conf

for daemon in aggregator agent; do kill -9 "$(property $daemon MainPID)"; done
await restarted aggregator listening && await restarted agent connected
now=$(date +%s%3N)
step returned await reported_since "$now"
step restarts systemctl show -p NRestarts -p ActiveState poolstat-aggregator poolstat-agent

key_before=$(cat /var/lib/poolstat-aggregator/admin.key)
step upgrade "$release/bin/poolstat-aggregator" install
step same-key test "$key_before" = "$(cat /var/lib/poolstat-aggregator/admin.key)"
step settings cat /etc/poolstat/aggregator.yaml
step admin-key poolstat-aggregator admin-key
step key-owner stat -c '%U %a' /var/lib/poolstat-aggregator/admin.key
step after-upgrade poolstat nodes --format json

token=${line#echo }
printf '%s\n' "${token%% *}" "$key_before" | cat - /var/lib/poolstat-{aggregator/admin,agent/agent}.key | cut -d: -f2 >/tmp/secrets
everything_public() { journalctl -q -o cat && cat /proc/[0-9]*/cmdline /etc/poolstat/* /etc/systemd/system/poolstat-*{e,.d/*}; }
step secrets-seen grep -acFf /tmp/secrets <(everything_public 2>/dev/null)
step secrets wc -l /tmp/secrets

step uninstall-agent poolstat-agent uninstall
step uninstall-aggregator poolstat-aggregator uninstall
step processes grep -lsE 'redis-server|^node' /proc/[0-9]*/comm
step left find /opt/poolstat /usr/local/bin /etc/systemd/system -mindepth 1 -path '*poolstat*' ! -name '*.service.d'
step kept ls /etc/poolstat /var/lib/poolstat-agent /var/lib/poolstat-aggregator /var/lib/poolstat-aggregator/redis
step journal journalctl -q -o cat -u poolstat-aggregator -u poolstat-agent
