import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from '@jest/globals';
import { DAY_MS, HOUR_MS, MINUTE_MS } from '../../../common/units.js';
import { StatusServiceDefinition } from '../../../proto/generated/poolstat/v1/status.js';
import { temporaryDir } from '../../support/cleanup.js';
import { startRedis } from '../../support/redis.js';
import { Fleet } from '../support/fleet.js';
import { startProxy } from '../support/proxy.js';
import { startAggregatorOn, startSite } from '../support/site.js';
import { defineStory, dice, until } from '../support/story.js';

/** The clocks are the agent's own interface to them, since a test cannot step its host's. */
export const wrongClocks = defineStory({
  name: 'agent',
  async setUp(world) {
    const link = await startProxy(world.shared.aggregator.port);
    const roll = dice('skew');
    const wallErrorMs = roll(MINUTE_MS, 3 * HOUR_MS) * (roll(0, 1) ? 1 : -1);
    return { link, fleet: new Fleet(world, world.shared, 'clocks', { ports: [link.port], wallErrorMs }) };
  },
  faults: {
    async 'a skewed clock, from before the first welcome'({ fleet, link }) {
      link.cut();
      await fleet.start();
      await fleet.sample(15);
      link.up = true;
      await fleet.sample(15, 20);
      await fleet.verify();
      for (const { clockSkewMs } of await fleet.askEach('state')) {
        expect(Math.abs(clockSkewMs - fleet.host.wallErrorMs)).toBeLessThan(15_000);
      }
    },

    async 'the clock stepped an hour either way, with and without a restart'({ fleet }) {
      for (const wallErrorMs of [HOUR_MS, 0, -HOUR_MS]) {
        fleet.host.wallErrorMs = wallErrorMs;
        await fleet.during(() => fleet.askEach('setWallError', () => ({ wallErrorMs })), 12);
        if (wallErrorMs !== 0) await fleet.start();
      }
      await fleet.sample(5);
      await fleet.verify();
    },

    async 'a reboot during an outage, to a clock that is wrong in a new way'({ fleet, link }) {
      link.cut();
      await fleet.sample(10);
      await fleet.kill();
      fleet.host.boot = { id: 'second', atMs: Date.now() - 10 * HOUR_MS };
      fleet.host.wallErrorMs = [-400 * 24 * HOUR_MS, -HOUR_MS, 2 * HOUR_MS][fleet.roll(0, 2)];
      await fleet.start();
      await fleet.sample(15);
      link.up = true;
      await fleet.verify();
    },
  },
});

const EXCURSIONS_MS = [365 * DAY_MS, DAY_MS, 10 * MINUTE_MS, -HOUR_MS, -365 * DAY_MS];

/** The real program, with its Date.now shifted. */
export const aggregatorClock = defineStory({
  name: 'aggregator',
  async setUp(world) {
    const file = join(temporaryDir(), 'error');
    writeFileSync(file, '0');
    const preload = new URL('../support/shifted-clock.mjs', import.meta.url);
    const env = { NODE_OPTIONS: `--import=${preload}`, CLOCK_ERROR_FILE: file };
    const { url } = await startRedis();
    const site = await startSite(url, url, env);
    const link = await startProxy(site.aggregator.port);
    const fleet = await new Fleet(world, site, 'excursions', { ports: [link.port] }).begin();
    const concerns = async () => (await site.aggregator.client.call(StatusServiceDefinition, 'getStatus', {})).concerns;
    const noticed = (is: boolean) =>
      until('status', async () => /aggregator's clock/.test(`${await concerns()}`) === is);
    const anyErrorMs = () => EXCURSIONS_MS[fleet.roll(0, EXCURSIONS_MS.length - 1)];
    const shift = (errorMs: number) => {
      writeFileSync(file, `${errorMs}`);
      site.aggregator.running.child.kill('SIGUSR2');
      return noticed(errorMs !== 0);
    };
    const restartAt = async (errorMs: number) => {
      writeFileSync(file, `${errorMs}`);
      site.aggregator = await startAggregatorOn(url, env);
      link.targetPort = site.aggregator.port;
      await noticed(true);
    };
    return { fleet, site, anyErrorMs, shift, restartAt };
  },
  faults: {
    async 'its clock far off for a moment'({ fleet, anyErrorMs, shift }) {
      await fleet.during(() => shift(anyErrorMs()).then(() => shift(0)));
      await fleet.verify();
    },

    async 'its clock wrong from a restart on, with a backlog waiting'({ fleet, site, anyErrorMs, shift, restartAt }) {
      await site.aggregator.running.stop('SIGKILL');
      await fleet.sample(fleet.roll(10, 40));
      await restartAt(anyErrorMs());
      await fleet.stored();
      await shift(0);
      await fleet.sample(5);
      await fleet.verify();
    },
  },
});
