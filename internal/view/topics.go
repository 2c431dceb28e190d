package view

// This file makes the topics' values from the service's answers.

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/verbena-ib/verbena/internal/service"
)

// FabricState says whether there is a fabric to show.
type FabricState string

// A fabric has Ended in good order, or is Lost with its process.
const (
	Running FabricState = "running"
	Ended   FabricState = "ended"
	Lost    FabricState = "lost"
)

// Status is the fabric's state, and the name that the user has given for it.
type Status struct {
	State FabricState `json:"state"`
	Name  string      `json:"name"`
}

// Trouble is what is wrong with a port.
type Trouble struct {
	Place    string         `json:"place"`
	Health   service.Health `json:"health"`
	Problems []string       `json:"problems"`
}

func troublesOf(ports []service.Port) []Trouble {
	troubles := []Trouble{}
	for _, p := range ports {
		troubles = append(troubles, Trouble{Place: p.Place, Health: p.Health, Problems: p.Problems})
	}
	return troubles
}

// NewsKind says where News comes from.
type NewsKind string

// These are the three parts of `verbena why`.
const (
	CauseNews  NewsKind = "cause"
	WaitNews   NewsKind = "wait"
	ReportNews NewsKind = "report"
)

// News is a cause, something that is stuck, or a report of the sanitizer.
type News struct {
	Kind NewsKind `json:"kind"`
	// Time is that of the last repeat, or when the wait began.
	Time  time.Time `json:"time"`
	Text  string    `json:"text"`
	Count int       `json:"count"`
	// More has a report's stacks and advice.
	More string `json:"more"`
}

const (
	// stuckAfter leaves out the many short waits of a healthy fabric.
	stuckAfter = time.Second
	mostWaits  = 1000
)

// newsOf returns the reports, the longest waits and the causes, each with the newest first.
func newsOf(why service.Why, now time.Time) []News {
	news := []News{}
	for _, r := range slices.Backward(why.Reports) {
		if r.Time.Before(why.Cleared) {
			continue
		}
		_, more, _ := strings.Cut(r.String(), "\n")
		text := fmt.Sprintf("%s: %s", r.Kind, r.What)
		news = append(news, News{Kind: ReportNews, Time: r.Time, Text: text, Count: r.Count, More: more})
	}
	for _, w := range slices.Backward(why.Waits[:min(len(why.Waits), mostWaits)]) {
		if now.Sub(w.Since) >= stuckAfter {
			news = append(news, News{Kind: WaitNews, Time: w.Since, Text: w.Who + " waits for " + w.For, Count: 1})
		}
	}
	for _, e := range slices.Backward(why.Causes) {
		news = append(news, News{Kind: CauseNews, Time: e.Time, Text: e.Text, Count: e.Count})
	}
	return news
}
