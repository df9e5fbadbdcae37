from unswayed.unlearning.contest.package import Package as Package
