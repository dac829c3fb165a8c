<?php
function hot($n) {
    $x = 1;
    for ($i = 0; $i < $n; $i++)
        $x = ($x * 1103 + 12345) % 1000003;
    return $x;
}
function major() { return hot(300000) + 1; }
function minor() { return hot(100000) + 1; }
for ($sum = 0, $round = (int)$argv[1]; $round > 0; $round--)
    $sum += major() + minor();
echo $sum, "\n";
