import { invalid, oneOf, PoolstatError, quote } from '../../../common/errors.js';
import { namedZone } from '../../../common/formats/time-zone.js';
import type { SettingChange, UpdateBillingSettingsRequest } from '../../../proto/generated/poolstat/v1/ledger.js';
import { ACCOUNT_KINDS, type AccountKind, BASES, type BillingSite, UNHELD_TREATMENTS } from '../ledger/site.js';
import { checkCurrency, minorDigitsOf } from './currency.js';

/** Each label multiplies the rows of the ledger. */
const MAX_BILLING_LABELS = 4;
const MAX_ISSUER_LENGTH = 200;

export function editSite(site: BillingSite, edit: UpdateBillingSettingsRequest): BillingSite {
  const labels = editLabels(site.labels, edit);
  const edited: BillingSite = {
    ...site,
    currency: edit.currency === undefined ? site.currency : checkCurrency(edit.currency),
    timeZone: edit.timeZone === undefined ? site.timeZone : checkZone(edit.timeZone),
    hasChosenZone: site.hasChosenZone || edit.timeZone !== undefined,
    cpuBasis: oneOf('the basis of CPU', edit.cpuBasis ?? site.cpuBasis, BASES),
    memoryBasis: oneOf('the basis of memory', edit.memoryBasis ?? site.memoryBasis, BASES),
    labels,
    account: checkAccount(edit.account ?? site.account, labels),
    unheld: oneOf('unheld', edit.unheld ?? site.unheld, UNHELD_TREATMENTS),
    issuer: checkIssuer(edit.issuer ?? site.issuer),
  };
  refuseLocked(site, edited);
  return edited;
}

/** Intl turns some names into older ones, such as Asia/Kolkata into Asia/Calcutta, so it mends only their case. */
function checkZone(text: string): string {
  const name = namedZone(text).name();
  return name === 'UTC' || name.toLowerCase() === text.trim().toLowerCase() ? name : text.trim();
}

function editLabels(current: string[], { addLabels, removeLabels }: UpdateBillingSettingsRequest): string[] {
  const absent = removeLabels.find((label) => !current.includes(label));
  if (absent !== undefined) throw invalid(`${quote(absent)} is not a billing label, so it cannot be removed`);
  // A comma parts the keys of a cut, and an equals sign starts a filter's value.
  const malformed = addLabels.find((label) => !/^[^\s,=\p{C}]{1,317}$/u.test(label));
  if (malformed !== undefined) {
    throw invalid(
      `${quote(malformed)} is not a label's name, such as cost-centre: it has no spaces, commas or equals signs`,
    );
  }
  const labels = [...new Set([...current.filter((label) => !removeLabels.includes(label)), ...addLabels])];
  if (labels.length <= MAX_BILLING_LABELS) return labels;
  throw new PoolstatError(
    'limit',
    `a site can have at most ${MAX_BILLING_LABELS} billing labels, and this would make ${labels.length}`,
  );
}

function checkIssuer(text: string): string {
  if (/^\P{Cc}*$/u.test(text) && text.length <= MAX_ISSUER_LENGTH) return text.trim();
  throw invalid(`the issuer must be one line of at most ${MAX_ISSUER_LENGTH} characters`);
}

function checkAccount(account: string, labels: string[]): AccountKind {
  if (!account.startsWith('label:')) return oneOf('the account', account, [...ACCOUNT_KINDS, 'label:NAME']);
  const label = account.slice('label:'.length);
  if (labels.includes(label)) return `label:${label}`;
  throw invalid(`accounts cannot go by the label ${quote(label)} unless it is one of the billing labels`);
}

function refuseLocked(site: BillingSite, edited: BillingSite): void {
  const [first] = site.closedMonths;
  if (first === undefined) return;
  // Giving the currency its name changes no closed amount, as long as it has as many decimals.
  const isNaming = site.currency === '' && minorDigitsOf(edited.currency) === minorDigitsOf('');
  const locked =
    edited.timeZone !== site.timeZone
      ? `the billing zone stays ${site.timeZone}`
      : edited.currency !== site.currency &&
        !isNaming &&
        `the currency stays ${site.currency || 'one with 2 decimals'}`;
  if (locked) throw new PoolstatError('precondition', `${first} is closed, so ${locked}`);
}

export function diffSettings(before: BillingSite, after: BillingSite): SettingChange[] {
  const names = ['currency', 'timeZone', 'cpuBasis', 'memoryBasis', 'labels', 'account', 'unheld', 'issuer'] as const;
  const shown = (site: BillingSite, name: (typeof names)[number]): string =>
    name === 'timeZone' && !site.hasChosenZone ? 'the default' : String(site[name]);
  return names
    .map((name) => ({ name, before: shown(before, name), after: shown(after, name) }))
    .filter((change) => change.before !== change.after);
}
