// What Duktape is measured on: none of it is in train.js.
function queens(n, row, columns) {
  if (row === n) return 1;
  var ways = 0;
  for (var column = 0; column < n; column++) {
    var free = true;
    for (var r = 0; free && r < row; r++)
      free = columns[r] !== column && Math.abs(columns[r] - column) !== row - r;
    columns[row] = column;
    if (free) ways += queens(n, row + 1, columns);
  }
  return ways;
}
function distance(a, b) {
  var above = [], i, j;
  for (j = 0; j <= b.length; j++) above.push(j);
  for (i = 1; i <= a.length; i++) {
    var row = [i];
    for (j = 1; j <= b.length; j++) {
      var best = above[j - 1] + (a.charCodeAt(i - 1) === b.charCodeAt(j - 1) ? 0 : 1);
      if (above[j] < best) best = above[j] + 1;
      row[j] = row[j - 1] < best ? row[j - 1] + 1 : best;
    }
    above = row;
  }
  return above[b.length];
}
function Vector(x, y) {
  this.x = x;
  this.y = y;
}
Vector.prototype.plus = function (other, scale) {
  return new Vector(this.x + other.x * scale, this.y + other.y * scale);
};
function orbit(steps) {
  var place = new Vector(1, 0), speed = new Vector(0, 1);
  for (var i = 0; i < steps; i++) {
    var radius = Math.sqrt(place.x * place.x + place.y * place.y);
    speed = speed.plus(place, -0.001 / (radius * radius * radius));
    place = place.plus(speed, 0.001);
  }
  return place.x;
}
function digits(count, step) {
  var text = "";
  for (var i = 1; text.length < count; i++) text += (i * step) % 97;
  return text;
}
[queens(7, 0, []), distance(digits(150, 7), digits(160, 11)), orbit(8000)].join();
