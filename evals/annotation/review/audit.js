// The precision of the annotator's labels, from a person's blind labels for a sample of each.
// `audit_precision` in people.py gives the same figures for the download.

const Z = 1.959964;
const sum = (values) => values.reduce((total, value) => total + value, 0);

function wilson(share, count) {
  const spread = Z * Math.sqrt(count * share * (1 - share) + Z ** 2 / 4);
  return [-spread, spread].map((side) => Math.max(0, (count * share + Z ** 2 / 2 + side) / (count + Z ** 2)));
}

function byLabel() {
  return data.labels.filter(({ name }) => data.labelCounts[name]).map(({ name }) => {
    const given = [...audit].filter(([key]) => audit.pairs.get(key).answers[0].label === name);
    const agreed = given.filter(([, label]) => label === name).length;
    const [size, audited] = [data.labelCounts[name], given.length];
    return { name, size, audited, agreed, share: agreed / audited, worth: audited };
  });
}

// Each label weighs as it does in the set. Unequal weights make the sample worth fewer pairs (Kish).
function wholeSet(parts) {
  const total = (value) => sum(parts.map(value));
  const size = total((part) => part.size);
  return {
    name: "whole set, weighted",
    size,
    audited: total((part) => part.audited),
    agreed: total((part) => part.agreed),
    share: total((part) => part.size * part.share) / size,
    worth: size ** 2 / total((part) => part.size ** 2 / part.audited),
  };
}

function precisionRows() {
  const parts = byLabel();
  return [...parts, wholeSet(parts)].map(({ name, size, audited, agreed, share, worth }) => {
    const counts = [size, audited, agreed].map((count) => count.toLocaleString("en"));
    const figures = Number.isNaN(share) ? ["-", "-"]
      : [share.toFixed(2), wilson(share, worth).map((end) => end.toFixed(2)).join(" to ")];
    const cells = [...counts, ...figures].map((text) => element("td", "", text));
    return element("tr", "", element("th", "name", name), ...cells);
  });
}

// Where the page has the verdicts, the download takes them along, so that `eval` needs no other file.
function auditFields({ answers }) {
  const fields = { audit: true, audited: data.auditKey };
  if (!answers) return fields;
  const { label, by } = answers[0];
  const sizes = { label_count: data.labelCounts[label], set_size: sum(Object.values(data.labelCounts)) };
  return { ...fields, ...sizes, annotation: { label, annotator: by } };
}
