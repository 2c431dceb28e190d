//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// plot is a picture of some figures by message size.
type plot struct {
	file, title string
	sizes       []int
	lines       []line
}

// line is one curve of a plot.
type line struct {
	name string
	// at returns the figure for a message size.
	at func(size int) *figure
	// points has the figure for each of the plot's sizes.
	points []*figure
}

func latencyPlot() plot {
	write := func(flags string) func(int) *figure {
		return func(size int) *figure { return latency("ib_write_lat", flags, size) }
	}
	return plot{
		file:  "latency.svg",
		title: "One-way latency",
		sizes: []int{2, 256, 4 * kib, bulk, mib},
		lines: []line{
			{name: "Verbena, write", at: write(direct)},
			{name: "Verbena, write with --no-direct", at: write(engine)},
			{name: "TCP, polled", at: polledTCP().latency},
			{name: "UCX shared memory", at: sharedMemory().latency},
			{name: "bare pwrite", at: bareWrite},
		},
	}
}

func bandwidthPlot() plot {
	write := func(flags string) func(int) *figure {
		return func(size int) *figure { return bandwidth("ib_write_bw", flags, size) }
	}
	return plot{
		file:  "bandwidth.svg",
		title: "Bandwidth",
		sizes: []int{256, 4 * kib, bulk, 256 * kib, mib},
		lines: []line{
			{name: "Verbena, write", at: write(direct)},
			{name: "Verbena, write with --no-direct", at: write(engine)},
			{name: "TCP, polled", at: polledTCP().bandwidth},
			{name: "UCX shared memory", at: sharedMemory().bandwidth},
			{name: "bare process_vm_writev", at: bareCopy},
			{name: "copy()", at: plainCopy},
		},
	}
}

// plots returns the plots, and adds their points to the figures that are to be measured. A point
// that no target needs is measured as a slow figure.
func plots(all *figures) []plot {
	drawn := []plot{latencyPlot(), bandwidthPlot()}
	for _, p := range drawn {
		for i := range p.lines {
			l := &p.lines[i]
			for _, size := range p.sizes {
				point := l.at(size)
				point.slow = true
				l.points = append(l.points, all.add(point))
			}
		}
	}
	return drawn
}

// gnuplotStyle is what the scripts of all plots start with.
const gnuplotStyle = `set encoding utf8
set terminal svg size 720,440 noenhanced background 'white' font 'sans,13'
set logscale
set grid
set key below maxcols 2 reverse Left
set colorsequence podo
set autoscale yfix
unset mytics
`

// script returns the commands and data with which gnuplot draws the plot into a file. It shows the
// medians, with bars for the ranges.
func (p plot) script(path string) string {
	var tics, curves []string
	for _, size := range p.sizes {
		tics = append(tics, fmt.Sprintf("'%s' %d", bytesText(size), size))
	}
	for _, l := range p.lines {
		curves = append(curves, fmt.Sprintf("'-' with yerrorlines linewidth 2 title '%s'", l.name))
	}

	var b strings.Builder
	b.WriteString(gnuplotStyle)
	fmt.Fprintf(&b, "set output '%s'\n", path)
	fmt.Fprintf(&b, "set title '%s'\n", p.title)
	fmt.Fprintf(&b, "set ylabel '%s'\n", p.lines[0].points[0].unit)
	fmt.Fprintf(&b, "set xrange [%d/1.5:%d*1.5]\n", slices.Min(p.sizes), slices.Max(p.sizes))
	fmt.Fprintf(&b, "set xtics (%s)\n", strings.Join(tics, ","))
	fmt.Fprintf(&b, "plot %s\n", strings.Join(curves, ","))
	for _, l := range p.lines {
		for i, point := range l.points {
			if samples := point.samples; len(samples) > 0 {
				fmt.Fprintln(&b, p.sizes[i], median(samples), slices.Min(samples), slices.Max(samples))
			}
		}
		b.WriteString("e\n") // ends the data of a curve
	}
	return b.String()
}

// draw writes the plot to an SVG file.
func (p plot) draw(ctx context.Context, path string) error {
	ctx, cancel := context.WithTimeout(ctx, usualTimeout)
	defer cancel()
	cmd := command(ctx, "gnuplot")
	cmd.Stdin = strings.NewReader(p.script(path))
	_, err := outputOf(ctx, cmd)
	return err
}
