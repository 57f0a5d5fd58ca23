import { LINK_FAULT_KINDS, type LinkKind } from '../../common/formats/links.js';
import type { Fault, LinkSample } from '../../proto/generated/poolstat/v1/report.js';
import { Member, type MemberPast, type Moment } from './member.js';
import { alarmFault, blinkFault, lastingFault, type LinkName } from './messages.js';
import type { LinkReading, MemberReading } from './reading.js';
import { type Judged, memberSample, sumSample } from './samples.js';

/** What is kept of a link. A port or a PCIe link has one member, with no number. */
export interface LinkPast {
  deviceId: string;
  id: string;
  kind: LinkKind;
  alarm?: string;
  members: (MemberPast & { number?: number })[];
}

/** A port, a PCIe link, or all of a device's NVLink or HCCS links. However many are in trouble, a kind is one fault. */
export class Link implements LinkName {
  readonly deviceId: string;
  readonly id: string;
  readonly kind: LinkKind;
  private alarm: string | undefined;
  private readonly members: Map<number | undefined, Member>;

  constructor({ deviceId, id, kind, alarm, members }: LinkPast) {
    [this.deviceId, this.id, this.kind, this.alarm] = [deviceId, id, kind, alarm];
    this.members = new Map(members.map(({ number, ...past }) => [number, new Member(past)]));
  }

  /** Undefined if it has never been up. */
  get past(): LinkPast | undefined {
    const members = [...this.members].flatMap(([number, { past }]) => (past ? { number, ...past } : []));
    const { deviceId, id, kind, alarm } = this;
    return members.length > 0 ? { deviceId, id, kind, alarm, members } : undefined;
  }

  /** With no reading its state is unknown, and its faults hold. */
  judge(reading: LinkReading | undefined, moment: Moment): { samples: LinkSample[]; faults: Fault[] } {
    if (reading?.lack === 'turned-off') this.members.clear();
    const judged = this.readingsOfMembers(reading).map((own): Judged => {
      if (!this.members.has(own.number)) this.members.set(own.number, new Member());
      const member = this.members.get(own.number)!;
      member.take(own, moment);
      const { past, hasBlinked } = member;
      const recentErrors = member.recentErrors(own.counts ?? [], moment.nowMs);
      const missingCounts = member.countsMissingFrom(own.counts ?? []);
      return {
        reading: own,
        past,
        hasBlinked,
        recentErrors,
        missingCounts,
        faultKinds: member.faultKinds(moment.nowMs),
      };
    });
    const faults = this.faultsOf(judged);
    // The tool also complains of links that were never cabled, and of those that have a fault here already.
    const isExplained = faults.length > 0 || !judged.some(({ past }) => past);
    if (reading)
      this.alarm = isExplained || judged.some((one) => one.reading.state === 'down') ? undefined : reading.alarm;
    if (this.alarm !== undefined) faults.push(alarmFault(this, this.alarm));
    return { samples: this.samplesOf(judged, reading), faults };
  }

  forgetTotals(): void {
    for (const member of this.members.values()) member.forgetTotals();
  }

  /** Says how many kinds of fault that ends. */
  accept(nowMs: number): number {
    const troubled = [...this.members.values()].filter((member) => member.faultKinds(nowMs).length > 0);
    const kinds = new Set(troubled.flatMap((member) => member.faultKinds(nowMs)));
    for (const member of troubled) member.accept();
    return kinds.size;
  }

  private readingsOfMembers(reading: LinkReading | undefined): MemberReading[] {
    const given = reading?.members ?? [];
    const unlisted = [...this.members]
      .filter(([number, { past }]) => past && !given.some((one) => one.number === number))
      .map(([number]): MemberReading => ({ number, state: reading ? 'down' : 'unknown', detail: 'no longer listed' }));
    return [...given, ...unlisted];
  }

  private faultsOf(judged: Judged[]): Fault[] {
    const faults = LINK_FAULT_KINDS.flatMap((kind) => {
      const troubled = judged.filter(({ faultKinds }) => faultKinds.includes(kind));
      return troubled.length > 0 ? lastingFault(this, kind, troubled) : [];
    });
    const blinked = judged.filter(({ hasBlinked }) => hasBlinked);
    const isTold = faults.some(({ kind }) => kind === 'link-down' || kind === 'link-flapping');
    return blinked.length > 0 && !isTold ? [...faults, blinkFault(this, blinked)] : faults;
  }

  private samplesOf(judged: Judged[], reading: LinkReading | undefined): LinkSample[] {
    const { id, kind } = this;
    const [first] = judged;
    if (!first && (!reading || reading.lack === 'not-fitted')) return [];
    if (first && first.reading.number === undefined) return [{ ...memberSample(id, kind, first), ...reading?.traffic }];
    const sum = { ...sumSample(id, kind, judged), ...reading?.traffic };
    if (reading?.lack === 'turned-off') sum.state = 'unknown';
    if (this.alarm !== undefined && sum.state === 'up') sum.state = 'degraded';
    // With all of them down, the sum says everything.
    const troubled = sum.state === 'degraded' ? judged.filter(({ faultKinds }) => faultKinds.length > 0) : [];
    return [sum, ...troubled.map((one) => ({ ...memberSample(`${id}/${one.reading.number}`, kind, one), partOf: id }))];
  }
}
