// How a pair of amounts is sized, judged and put in words: in a profile, and in a comparison.
import { counted, element, formatCount, formatShare, withPart } from "./dom.js";

function formatAmount(amount, isTime) {
  const units = isTime ? [" ns", " µs", " ms", " s"] : ["", " k", " M", " G"];
  const power = Math.min(3, Math.floor(Math.log10(Math.max(1, Math.abs(amount))) / 3));
  const scaled = Math.abs(amount) / 1000 ** power;
  const decimals = power === 0 || scaled >= 100 ? 0 : scaled >= 10 ? 1 : 2;
  return amount ? scaled.toFixed(decimals) + units[power] : "0";
}

export class ProfileMeasure {
  constructor(event, whole) {
    Object.assign(this, { event, whole });
    const shareColumn = (title, part) => ({
      title,
      value: (row) => row[part].weight,
      cell: (row) => this.shareCell(row[part]),
    });
    this.columns = [
      shareColumn("Self", "self"),
      shareColumn("Total", "total"),
      {
        title: event.isCounted ? "Count" : "Samples",
        value: (row) => row.self.other,
        cell: (row) => element("td", "number faint", formatCount(row.self.other)),
      },
    ];
  }

  size(pair) {
    return pair.weight;
  }

  shareCell(pair) {
    const cell = element("td", pair.weight ? "number meter" : "number faint", this.brief(pair));
    return withPart(cell, pair.weight / this.whole.weight);
  }

  brief(pair) {
    return formatShare(pair.weight / this.whole.weight);
  }

  describe(pair) {
    const { isCounted, noun } = this.event;
    if (isCounted) return `${this.brief(pair)} (${counted(pair.other, noun)})`;
    const amount = formatAmount(pair.weight, this.event.isTime);
    return `${this.brief(pair)} (${amount}, ${counted(pair.other, "sample")})`;
  }

  describeWhole() {
    if (this.event.isCounted) {
      const extent = this.event.isPartial ? "in a part of the run" : "counted exactly";
      return `${counted(this.whole.other, this.event.noun)}, ${extent}`;
    }
    const amount = formatAmount(this.whole.weight, this.event.isTime);
    const unit = this.event.unit;
    return `${counted(this.whole.other, "sample")} of ${this.event.name} · ${amount} ${unit}`;
  }

  /** A profile has no trend. */
  trend() {
    return null;
  }
}

const VERDICTS = {
  s: { sign: "▲ ", className: "slower", frame: "up", order: 2 },
  f: { sign: "▼ ", className: "faster", frame: "down", order: 1 },
  n: { sign: "", className: "faint", frame: "level", order: 0 },
};

export class ComparisonMeasure {
  constructor(event, whole, comparison) {
    Object.assign(this, { event, whole, comparison });
    const [oldSamples, newSamples] = comparison.samples;
    this.oldUnit = whole.other / oldSamples;
    this.newUnit = whole.weight / newSamples;
    const judged = (row) => (comparison.hasChildren ? row.total : row.self);
    const verdict = (row) => VERDICTS[comparison.verdicts[row.fn.label]];
    const amountColumn = (title, side) => ({
      title,
      value: (row) => judged(row)[side],
      cell: (row) => element("td", "number", formatAmount(judged(row)[side], event.isTime)),
    });
    const largest = Math.max(whole.weight, whole.other * comparison.scale);
    this.columns = [
      {
        title: "Change",
        // As in the text: slower, faster, then noise.
        value: (row) => verdict(row).order + Math.abs(this.change(judged(row))) / (2 * largest),
        cell: (row) => this.changeCell(judged(row), verdict(row)),
      },
      amountColumn("Old", "other"),
      amountColumn("New", "weight"),
    ];
  }

  change({ weight, other }) {
    return weight - other * this.comparison.scale;
  }

  /** Both sides count, so that what is gone shows as well as what is new. */
  size({ weight, other }) {
    return weight + other * this.comparison.scale;
  }

  /** The test of comparison.c, for call paths. */
  verdict(pair) {
    const { scale, scaleError, deviations, leastChange } = this.comparison;
    const samples = pair.other / this.oldUnit + pair.weight / this.newUnit;
    const sampling = Math.sqrt(samples * this.oldUnit * scale * this.newUnit);
    const deviation = Math.hypot(sampling, scaleError * scale * pair.other);
    const noise = Math.max(deviations * deviation, leastChange * scale * pair.other);
    const change = this.change(pair);
    return Math.abs(change) <= noise ? VERDICTS.n : change > 0 ? VERDICTS.s : VERDICTS.f;
  }

  ratio(pair) {
    if (!pair.other || !pair.weight) return pair.weight ? "new" : pair.other ? "gone" : "–";
    const percent = Math.round((100 * this.change(pair)) / (pair.other * this.comparison.scale));
    return `${percent > 0 ? "+" : percent < 0 ? "−" : ""}${Math.abs(percent)}%`;
  }

  changeCell(pair, verdict) {
    const cell = element("td", `number ${verdict.className}`, verdict.sign + this.ratio(pair));
    cell.title = verdict === VERDICTS.n ? "within noise" : verdict.className;
    return cell;
  }

  brief(pair) {
    return this.verdict(pair).sign + this.ratio(pair);
  }

  amounts({ weight, other }) {
    return [other, weight].map((amount) => formatAmount(amount, this.event.isTime)).join(" → ");
  }

  describe(pair) {
    const noise = this.verdict(pair) === VERDICTS.n ? ", within noise" : "";
    return `${this.amounts(pair)} (${this.brief(pair)}${noise})`;
  }

  describeWhole() {
    return `${this.event.name} · ${this.amounts(this.whole)}`;
  }

  trend(pair) {
    const verdict = this.verdict(pair);
    return {
      className: verdict.frame,
      prefix: verdict.sign && `${this.brief(pair)} `,
      strength: Math.min(1, (4 * Math.abs(this.change(pair))) / this.size(pair)),
    };
  }
}
