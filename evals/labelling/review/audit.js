// The precision of the annotator's labels, from a person's blind labels for a sample of each.

const Z = 1.959964;

function wilson(share, count) {
  const spread = Z * Math.sqrt(count * share * (1 - share) + Z ** 2 / 4);
  return [-spread, spread].map((side) => Math.max(0, (count * share + Z ** 2 / 2 + side) / (count + Z ** 2)));
}

function strata(marks) {
  return data.labels.filter(({ name }) => data.census[name]).map(({ name }) => {
    const given = [...marks].filter(([at]) => data.pairs[at].answers[0].label === name);
    const agreed = given.filter(([, label]) => label === name).length;
    const [size, audited] = [data.census[name], given.length];
    return { name, size, audited, agreed, share: agreed / audited, worth: audited };
  });
}

// Each label weighs as it does in the set. Unequal weights make the sample worth fewer pairs (Kish).
function wholeSet(parts) {
  const sum = (value) => parts.reduce((total, part) => total + value(part), 0);
  const size = sum((part) => part.size);
  return {
    name: "whole set, weighted",
    size,
    audited: sum((part) => part.audited),
    agreed: sum((part) => part.agreed),
    share: sum((part) => part.size * part.share) / size,
    worth: size ** 2 / sum((part) => part.size ** 2 / part.audited),
  };
}

function precisionRows(marks) {
  const parts = strata(marks);
  return [...parts, wholeSet(parts)].map(({ name, size, audited, agreed, share, worth }) => {
    const counts = [size, audited, agreed].map((count) => count.toLocaleString("en"));
    const figures = Number.isNaN(share) ? ["-", "-"]
      : [share.toFixed(2), wilson(share, worth).map((end) => end.toFixed(2)).join(" to ")];
    const cells = [...counts, ...figures].map((text) => element("td", "", text));
    return element("tr", "", element("th", "name", name), ...cells);
  });
}
