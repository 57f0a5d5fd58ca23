import type { Command } from 'commander';
import { isLoopback, parseAddress } from '../../../common/address.js';
import { formatTimeWithZone, type Zone } from '../../../common/formats/time-zone.js';
import { asDurationMs, asInteger, asText, optional, value } from '../../../common/setting-types.js';
import { SECOND_MS } from '../../../common/units.js';
import { type CreateJoinTokenResponse, KeyServiceDefinition } from '../../../proto/generated/poolstat/v1/keys.js';
import { clientCommand } from '../../frame/command.js';
import { linesOf } from '../../render/columns.js';
import { printView } from '../../render/view.js';

function shellWord(word: string): string {
  return /^[\w.:-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** The token goes in on standard input, so that it is in no process's arguments. */
function joinLine({ token, joinToken, address, tls, caFingerprint }: CreateJoinTokenResponse): string {
  const local = isLoopback(parseAddress(address, 0).host);
  const trust = caFingerprint
    ? ['--ca-fingerprint', caFingerprint]
    : tls !== local
      ? []
      : [tls ? '--force-tls' : '--no-tls'];
  const name = joinToken!.node ? ['--node-name', joinToken!.node] : [];
  const flags = ['--aggregator', address, '--pool', joinToken!.pool, ...name, ...trust, '--join-token-file', '-'];
  return `echo ${shellWord(token)} | sudo poolstat-agent install ${flags.map(shellWord).join(' ')}`;
}

function notesOn({ joinToken, address, tls, caFingerprint }: CreateJoinTokenResponse, zone: Zone): string[] {
  const { usesLeft, expiresMs } = joinToken!;
  const hosts = usesLeft === 1 ? 'one new host' : `up to ${usesLeft} new hosts`;
  return [
    `Run this on ${hosts} before ${formatTimeWithZone(expiresMs, zone)}.`,
    'From an unpacked release, the command is bin/poolstat-agent. Without systemd, say "join" for "install".',
    ...(isLoopback(parseAddress(address, 0).host)
      ? ['Only this host can reach that address; for others, give the aggregator --grpc-listen 0.0.0.0.']
      : []),
    ...(tls && !caFingerprint ? ["Unless the aggregator's certificate is from a public CA, add --ca-file."] : []),
  ];
}

export function command(): Command {
  return clientCommand({
    usage: 'join',
    description: 'Make a join token, and print the line that adds a host with it.',
    flags: {
      pool: optional('POOL', 'the pool that the hosts join (default: default)', asText),
      uses: value('N', 'how many hosts may join with it', '1', asInteger(1, 1_000_000)),
      ttlMs: value('DURATION', 'how long it lasts', '1h', asDurationMs(SECOND_MS)),
      node: optional('NAME', 'for this name only, which it may take from a live node or another pool', asText),
    },
    async run({ client, settings: { pool, uses, ttlMs, node, format }, zone }) {
      const response = await client.call(KeyServiceDefinition, 'createJoinToken', { pool, uses, ttlMs, node });
      const line = joinLine(response);
      const { token, address, caFingerprint } = response;
      const csv = (): string[][] => [
        ['token', 'address', 'caFingerprint', 'command'],
        [token, address, caFingerprint, line],
      ];
      if (format === 'table') process.stderr.write(`${linesOf(notesOn(response, zone))}\n`);
      printView({ json: { ...response, command: line }, table: () => linesOf([line]), csv }, format, zone);
    },
  });
}
