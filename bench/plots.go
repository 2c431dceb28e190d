//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// plot has lines of figures by message size.
type plot struct {
	file, title string
	sizes       []int
	lines       []line
}

type line struct {
	name   string
	at     func(size int) *figure
	points []*figure
}

func plots(all *figures) []plot {
	byPath := func(f func(program, flags string, size int) *figure, program, flags string) func(int) *figure {
		return func(size int) *figure { return f(program, flags, size) }
	}
	peer := func(f func(transport string, size int) *figure, transport string) func(int) *figure {
		return func(size int) *figure { return f(transport, size) }
	}
	drawn := []plot{
		{"latency.svg", "One-way latency", []int{2, 256, 4 << 10, bulk, 1 << 20}, []line{
			{name: "Verbena, write", at: byPath(latency, "ib_write_lat", direct)},
			{name: "Verbena, write with --no-direct", at: byPath(latency, "ib_write_lat", engine)},
			{name: "TCP, polled", at: peer(ucxLatency, tcp)},
			{name: "UCX shared memory", at: peer(ucxLatency, sharedMemory)},
			{name: "bare pwrite", at: bareWrite},
		}},
		{"bandwidth.svg", "Bandwidth", []int{256, 4 << 10, bulk, 256 << 10, 1 << 20}, []line{
			{name: "Verbena, write", at: byPath(bandwidth, "ib_write_bw", direct)},
			{name: "Verbena, write with --no-direct", at: byPath(bandwidth, "ib_write_bw", engine)},
			{name: "TCP, polled", at: peer(ucxBandwidth, tcp)},
			{name: "UCX shared memory", at: peer(ucxBandwidth, sharedMemory)},
			{name: "bare process_vm_writev", at: bareCopy},
			{name: "copy()", at: plainCopy},
		}},
	}
	for _, p := range drawn {
		for i := range p.lines {
			for _, size := range p.sizes {
				f := p.lines[i].at(size)
				f.slow = true
				all.add(&f)
				p.lines[i].points = append(p.lines[i].points, f)
			}
		}
	}
	return drawn
}

// draw has gnuplot show the medians, with bars for the ranges.
func (p plot) draw(path string) error {
	var tics, commands []string
	var data strings.Builder
	for _, size := range p.sizes {
		tics = append(tics, fmt.Sprintf("'%s' %d", bytesText(size), size))
	}
	for _, l := range p.lines {
		commands = append(commands, fmt.Sprintf("'-' with yerrorlines linewidth 2 title '%s'", l.name))
		for i, f := range l.points {
			fmt.Fprintln(&data, p.sizes[i], median(f.samples), slices.Min(f.samples), slices.Max(f.samples))
		}
		data.WriteString("e\n")
	}
	cmd := exec.Command("gnuplot")
	cmd.Stderr, cmd.Stdin = os.Stderr, strings.NewReader(fmt.Sprintf(`set encoding utf8; set terminal svg size 720,440 noenhanced background 'white' font 'sans,13'
set output '%s'; set title '%s'; set ylabel '%s'; set logscale; set grid; set key below maxcols 2 reverse Left; set colorsequence podo
set autoscale yfix; unset mytics; set xrange [%d/1.5:%d*1.5]; set xtics (%s)
plot %s
%s`, path, p.title, p.lines[0].points[0].unit, p.sizes[0], slices.Max(p.sizes), strings.Join(tics, ","), strings.Join(commands, ","), &data))
	return cmd.Run()
}
